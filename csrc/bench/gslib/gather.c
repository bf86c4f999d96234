// The gslib baseline of `haloex bench`. gslib ends the job itself if a call fails, so these return no status.
#include <fcntl.h>
#include <gslib.h>
#include <stdint.h>
#include <unistd.h>

_Static_assert(sizeof(slong) == sizeof(int64_t), "gslib must be built with 64-bit ids");

// gs_auto makes gslib time its three methods and keep the quickest, as it does for Nek5000. Collective.
struct gs_data *haloex_bench_create(const slong *ids, uint32_t count) {
    struct comm world;
    comm_init(&world, MPI_COMM_WORLD);
    // gslib prints those times whatever it is told, and they would land in the table or in the JSON.
    const int output = dup(STDOUT_FILENO), nowhere = open("/dev/null", O_WRONLY);
    dup2(nowhere, STDOUT_FILENO);
    struct gs_data *handle = gs_setup(ids, count, &world, 0, gs_auto, 0);
    fflush(stdout);
    dup2(output, STDOUT_FILENO);
    close(output);
    close(nowhere);
    comm_free(&world);
    return handle;
}

// All components travel in one message to each peer.
void haloex_bench_round(struct gs_data *handle, void *const *components, uint32_t count) {
    if (count == 1) {
        gs(components[0], gs_double, gs_add, 0, handle, NULL);
    } else {
        gs_many(components, count, gs_double, gs_add, 0, handle, NULL);
    }
}

// Collective.
void haloex_bench_destroy(struct gs_data *handle) { gs_free(handle); }
