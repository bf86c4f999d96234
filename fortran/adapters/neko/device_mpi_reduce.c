// Neko's reductions of values on the GPU, through haloex. Replaces src/math/bcknd/device/device_mpi_reduce.c.
#include "device_mpi_reduce.h"

#include <haloex.h>
#include <mpi.h>
#include <stdio.h>

#include "device_mpi_op.h"

extern MPI_Comm NEKO_COMM;
extern void *glb_cmd_queue; // Neko's main stream

static void refuse(const char *argument, int given, const char *remedy) {
    int rank;
    MPI_Comm_rank(NEKO_COMM, &rank);
    fprintf(stderr, "device_mpi_allreduce on rank %d: %s is %d; %s\n", rank, argument, given, remedy);
    MPI_Abort(NEKO_COMM, 1);
}

static int free_context(MPI_Comm comm, int key, void *attribute, void *unused) {
    haloex_context *context = attribute;
    (void)comm, (void)key, (void)unused;
    return haloex_context_free(&context) == HALOEX_OK ? MPI_SUCCESS : MPI_ERR_OTHER;
}

// Neko has no call that starts or ends its reductions. So the first one makes a context and attaches it to the
// communicator, where it is found again even if NEKO_COMM changes, and is freed along with it.
static haloex_context *neko_context(void) {
    static int key = MPI_KEYVAL_INVALID;
    haloex_context *context;
    int found;

    if (key == MPI_KEYVAL_INVALID) MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, free_context, &key, NULL);
    MPI_Comm_get_attr(NEKO_COMM, key, &context, &found);
    if (!found) {
        haloex_abort_on_error(haloex_context_create(MPI_Comm_c2f(NEKO_COMM), &context));
        MPI_Comm_set_attr(NEKO_COMM, key, context);
    }
    return context;
}

static int32_t haloex_op(int op) {
    if (op == DEVICE_MPI_SUM) return HALOEX_OP_ADD;
    if (op == DEVICE_MPI_MAX) return HALOEX_OP_MAX;
#ifdef DEVICE_MPI_MIN
    if (op == DEVICE_MPI_MIN) return HALOEX_OP_MIN;
#endif
    refuse("op", op, "use one of the constants in device_mpi_op.h");
    return 0;
}

static haloex_array reals(void *data, int count, int element_bytes) {
    if (element_bytes != 4 && element_bytes != 8) refuse("element_bytes", element_bytes, "use 4 or 8");
    return (haloex_array){.data = data, .size = count, .element = element_bytes == 4 ? HALOEX_F32 : HALOEX_F64};
}

static void reduce(void *stream, haloex_array values, haloex_array result, int32_t memory, int op) {
    haloex_abort_on_error(haloex_allreduce_device(neko_context(), &values, &result, memory, haloex_op(op), stream));
}

void device_mpi_allreduce_on(void *stream, void *device, void *host, int count, int element_bytes, int op) {
    reduce(stream, reals(device, count, element_bytes), reals(host, count, element_bytes), HALOEX_MEMORY_HOST, op);
}

double device_mpi_sum_on(void *stream, void *device, int parts, int element_bytes) {
    union {
        float f32;
        double f64;
    } sum;
    reduce(stream, reals(device, parts, element_bytes), reals(&sum, 1, element_bytes), HALOEX_MEMORY_HOST, DEVICE_MPI_SUM);
    return element_bytes == 4 ? sum.f32 : sum.f64;
}

void device_mpi_allreduce_inplace_on(void *stream, void *device, int count, int element_bytes, int op) {
    const haloex_array values = reals(device, count, element_bytes);
    reduce(stream, values, values, HALOEX_MEMORY_DEVICE, op);
}

void device_mpi_allreduce(void *device, void *host, int count, int element_bytes, int op) {
    device_mpi_allreduce_on(glb_cmd_queue, device, host, count, element_bytes, op);
}

void device_mpi_allreduce_inplace(void *device, int count, int element_bytes, int op) {
    device_mpi_allreduce_inplace_on(glb_cmd_queue, device, count, element_bytes, op);
}
