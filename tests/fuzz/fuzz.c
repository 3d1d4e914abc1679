#include "tests/fuzz/fuzz.h"

#include "tests/sim/random.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

int LLVMFuzzerInitialize(const int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static const char *seed_folder;

void fuzz_fail(const char *file, int line, const char *condition)
{
    (void) fprintf(stderr, "%s:%d: not true: %s\n", file, line, condition);
    abort();
}

void fuzz_add_seed(const void *data, size_t size)
{
    static int count;
    char path[PATH_MAX];
    (void) snprintf(path, sizeof(path), "%s/seed-%04d", seed_folder, count++);
    FILE *file = fopen(path, "wb");
    FUZZ_CHECK(NULL != file && size == fwrite(data, 1, size, file) && 0 == fclose(file));
}

void fuzz_add_random_seeds(int count, size_t size)
{
    sim_random_t random = {1};
    uint8_t bytes[size];
    for (int i = 0; i < count; i++) {
        for (size_t place = 0; place < size; place++) {
            bytes[place] = (uint8_t) sim_random(&random);
        }
        /* Of distinct sizes, by which libFuzzer orders them; ties would depend on the folder. */
        fuzz_add_seed(bytes, size - (size_t) i);
    }
}

int LLVMFuzzerInitialize(const int *argc, char ***argv)
{
    static const char option[] = "--seeds=";
    (void) setenv("CMOCKA_TEST_ABORT", "1", 1);
    for (int i = 1; i < *argc; i++) {
        if (0 == strncmp((*argv)[i], option, strlen(option))) {
            seed_folder = (*argv)[i] + strlen(option);
            fuzz_make_seeds();
        }
    }
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    fuzz_one(&(fuzz_input_t){data, size});
    return 0;
}
