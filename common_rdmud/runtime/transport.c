#include "common_rdmud/runtime/transport.h"

rdmud_transport_t rdmud_transport;
