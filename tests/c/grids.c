// Grids and described arrays through the C ABI, on two ranks.
#include <haloex.h>

#include <complex.h>
#include <mpi.h>
#include <stdio.h>
#include <string.h>

static int me, sends;
static haloex_context *context;

static void check(int holds, const char *claim, int line) {
    if (holds) return;
    fprintf(stderr, "FAILED on rank %d, line %d: %s (last error: %s)\n", me, line, claim, haloex_last_error());
    MPI_Abort(MPI_COMM_WORLD, 1);
}

#define CHECK(claim) check(claim, #claim, __LINE__)
#define OK(call) CHECK((call) == HALOEX_OK)
#define INVALID(call, words) CHECK((call) == HALOEX_ERROR_INVALID_ARGUMENT && strstr(haloex_last_error(), words))
#define HOLDS(array, ...) CHECK(memcmp(array, (double[]){__VA_ARGS__}, sizeof array) == 0)

// MPI's profiling interface lets the test count the library's messages.
int MPI_Isend(const void *data, int count, MPI_Datatype type, int rank, int tag, MPI_Comm comm, MPI_Request *request) {
    ++sends;
    return PMPI_Isend(data, count, type, rank, tag, comm, request);
}

// The context's communicator is periodic, and gives the ranks.
static void cells_and_faces_share_a_message(void) {
    const double first = 4 * me, other = 4 - first;
    double cells[] = {0, first + 1, first + 2, first + 3, first + 4, 0};
    double faces[] = {0, first + 1, first + 2, first + 3, first + 4, other + 1, 0};
    haloex_grid grid = {.struct_size = sizeof grid, .axis_count = 1, .field_count = 2, .shape = (int64_t[]){6, 7},
                        .halo = (int32_t[]){1, 1}, .overlap = (int32_t[]){0, 1}};
    haloex_array u[] = {{NULL, 0, 0}, {faces, 7, HALOEX_F64}};
    haloex_plan_options options;
    haloex_plan *plan;
    OK(haloex_plan_options_default(&options, sizeof options));
    options.transports = "mpi";
    OK(haloex_grid_plan(context, &grid, &options, &plan));
    OK(haloex_plan_begin_separate(plan, u, 2, NULL, NULL));
    u[0] = (haloex_array){cells, 6, HALOEX_F64};
    INVALID(haloex_plan_end_separate(plan, u, 2, HALOEX_OP_COPY, NULL), "other fields than it did at begin");
    OK(haloex_plan_end_separate(plan, (haloex_array[]){{NULL, 0, 0}, u[1]}, 2, HALOEX_OP_COPY, NULL));
    HOLDS(faces, other + 4, first + 1, first + 2, first + 3, first + 4, other + 1, other + 2);
    CHECK(cells[0] == 0 && cells[5] == 0);
    sends = 0;
    OK(haloex_plan_exchange_separate(plan, u, 2, HALOEX_OP_COPY, NULL));
    CHECK(sends == 1);
    HOLDS(cells, other + 4, first + 1, first + 2, first + 3, first + 4, other + 1);
    OK(haloex_plan_free(&plan));

    grid.struct_size = me == 0 ? 0 : sizeof grid;
    INVALID(haloex_grid_plan(context, &grid, NULL, &plan), "set it to sizeof(haloex_grid)");
    INVALID(haloex_grid_plan(context, NULL, NULL, &plan), "grid is a null pointer");
    grid.struct_size = sizeof grid;
    grid.halo = NULL;
    INVALID(haloex_grid_plan(context, &grid, NULL, &plan), "halo is a null pointer");
}

static void a_member_of_a_struct_is_exchanged_in_place(void) {
    struct {
        double rho;
        int32_t flag;
    } cells[] = {{10, 7}, {1, 7}, {1, 7}, {1, 7}, {10, 7}};
    const haloex_grid grid = {.struct_size = sizeof grid, .axis_count = 1, .shape = (int64_t[]){5},
                              .halo = (int32_t[]){1}, .reverse = 1};
    haloex_array u = {&cells[0].rho, 0, HALOEX_F64};
    haloex_plan *plan;
    OK(haloex_grid_plan(context, &grid, NULL, &plan));
    INVALID(haloex_array_describe(&u, 1, (int64_t[]){5}, (int64_t[]){2}), "pass it in bytes");
    INVALID(haloex_array_describe(&u, 2, (int64_t[]){-1, 5}, NULL), "extent 1 is -1");
    OK(haloex_array_describe(&u, 1, (int64_t[]){5}, (int64_t[]){sizeof *cells}));
    OK(haloex_plan_exchange(plan, &u, 1, 0, HALOEX_OP_ADD, NULL));
    for (int i = 0; i < 5; ++i) CHECK(cells[i].rho == ((double[]){10, 11, 1, 11, 10})[i] && cells[i].flag == 7);
    OK(haloex_plan_free(&plan));
}

// Each rank has one cell, so its halo of 2 goes round the communicator. The two components lie side by side.
static void a_wide_halo_of_complex_components_is_filled_and_folded(void) {
    const double complex own = 1 + me + I, other = 2 - me + I;
    double complex q[5][2] = {[2] = {own, -own}};
    const haloex_grid grid = {.struct_size = sizeof grid, .axis_count = 1, .shape = (int64_t[]){5}, .halo = (int32_t[]){2}};
    haloex_grid lower = grid;
    haloex_array u = {q, 10, HALOEX_C64};
    haloex_plan_options options;
    haloex_plan *plan;
    OK(haloex_plan_options_default(&options, sizeof options));
    options.element = HALOEX_C64;
    options.max_components = 2;
    OK(haloex_grid_plan(context, &grid, &options, &plan));
    OK(haloex_plan_exchange(plan, &u, 2, HALOEX_STRIDE_ADJACENT, HALOEX_OP_COPY, NULL));
    for (int i = 0; i < 5; ++i) CHECK(q[i][0] == (i % 2 ? other : own) && q[i][1] == -q[i][0]);
    OK(haloex_plan_free(&plan));

    // Only the inner ghost below is folded, and the other rank's is a copy of this rank's cell.
    lower.depth = (int32_t[]){1};
    lower.depth_above = (int32_t[]){0};
    lower.reverse = 1;
    OK(haloex_grid_plan(context, &lower, &options, &plan));
    OK(haloex_plan_exchange(plan, &u, 2, HALOEX_STRIDE_ADJACENT, HALOEX_OP_MUL, NULL));
    CHECK(q[2][0] == own * own && q[2][1] == own * own && q[1][0] == other);
    OK(haloex_plan_free(&plan));
}

int main(void) {
    MPI_Comm line;
    MPI_Init(NULL, NULL);
    MPI_Cart_create(MPI_COMM_WORLD, 1, (int[]){2}, (int[]){1}, 0, &line);
    MPI_Comm_rank(line, &me);
    OK(haloex_context_create(MPI_Comm_c2f(line), &context));
    cells_and_faces_share_a_message();
    a_member_of_a_struct_is_exchanged_in_place();
    a_wide_halo_of_complex_components_is_filled_and_folded();
    OK(haloex_context_free(&context));
    MPI_Finalize();
}
