// Runs the kernel that the first argument names: operands from standard input, results to standard output.

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>

#include "prelude.h"

_Thread_local u32 THREAD, GROUP;

static _Alignas(64) u64 operands[3][COUNT], results[COUNT];
static void (*kernel)(void *, void *, void *, void *);
static pthread_barrier_t everyone;

void barrier(void) { pthread_barrier_wait(&everyone); }

static void *run_thread(void *number) {
    THREAD = (u64)number;
    for (GROUP = 0; GROUP < GROUPS; GROUP++) {
        kernel(results, operands[0], operands[1], operands[2]);
        barrier();
    }
    return NULL;
}

int main(int count, char **arguments) {
    pthread_t threads[THREADS];
    kernel = dlsym(RTLD_DEFAULT, arguments[1]);
    if (!kernel || !fread(operands, sizeof operands, 1, stdin)) return 1;
    pthread_barrier_init(&everyone, NULL, THREADS);
    for (u64 i = 0; i < THREADS; i++)
        if (pthread_create(&threads[i], NULL, run_thread, (void *)i)) return 1;
    for (u64 i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    return !fwrite(results, sizeof results, 1, stdout);
}
