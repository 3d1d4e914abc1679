#include "common_rdmud/transport.h"

rdmud_transport_t rdmud_transport;
