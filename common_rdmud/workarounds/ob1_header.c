#include "common_rdmud/workarounds/ob1_header.h"
