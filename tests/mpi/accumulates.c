#include "tests/mpi/cases.h"
