// The operations of Neko's GPU reductions. Only the newest Neko has the minimum.
#define DEVICE_MPI_SUM 0
#define DEVICE_MPI_MAX 1
#ifndef HALOEX_NEKO_UNTAGGED
#define DEVICE_MPI_MIN 2
#endif
