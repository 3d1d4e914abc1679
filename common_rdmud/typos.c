#include "common_rdmud/typos.h"
