// What Neko keeps in C, and the one call on streams that module test_gpu lacks.
#include <dlfcn.h>
#include <mpi.h>

MPI_Comm NEKO_COMM;

void neko_comm_wrapper_init(MPI_Fint comm) { NEKO_COMM = MPI_Comm_f2c(comm); }

int stream_wait_event(void *stream, void *event) {
    void *function = dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuStreamWaitEvent");
    return (__extension__(int (*)(void *, void *, unsigned)) function)(stream, event, 0);
}
