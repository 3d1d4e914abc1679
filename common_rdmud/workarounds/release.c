#include "common_rdmud/workarounds/release.h"
