// What Neko keeps in C.
#include <mpi.h>

MPI_Comm NEKO_COMM;

void neko_comm_wrapper_init(MPI_Fint comm) { NEKO_COMM = MPI_Comm_f2c(comm); }
