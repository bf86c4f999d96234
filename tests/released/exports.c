/* A program written for release 0.1.0, which calls every export on two ranks. It is built once with that release's
   header, as a binary that was never recompiled, and once with today's. */
#include <haloex.h>
#include <mpi.h>
#include <stdio.h>
#include <string.h>

#define OK(call) haloex_abort_on_error(call)
#define EXPECT(condition) ((condition) ? (void)0 : haloex_rank_abort(NULL, 1, "expected " #condition))
#define ARRAY(values) {values, sizeof values / sizeof *values, HALOEX_F64}

static int rank, other;

static void plans(haloex_context *context, const haloex_plan_options *options) {
    int32_t ranks[] = {other}, sent[] = {1, 2}, received[] = {3, 4}, ready = 0;
    int64_t counts[] = {2};
    haloex_lists send = {1, ranks, counts, 2, sent}, recv = {1, ranks, counts, 2, received};
    haloex_plan *plan;
    OK(haloex_plan_create(context, 5, &send, &recv, options, &plan));
    OK(haloex_plan_tune(plan));

    haloex_layout layout;
    haloex_peer_layout peer;
    OK(haloex_plan_layout(plan, &layout, sizeof layout));
    OK(haloex_plan_peer(plan, 0, &peer, sizeof peer));
    EXPECT(layout.length == 5 && layout.peer_count == 1 && layout.send_total == 2 && layout.recv_total == 2);
    EXPECT(layout.slab_stride >= 2 && layout.element == HALOEX_F64 && layout.memory == HALOEX_MEMORY_HOST);
    EXPECT(peer.rank == other && !strcmp(haloex_transport_name(peer.transport), "mpi"));
    EXPECT(peer.send_count == 2 && peer.recv_count == 2 && !peer.send_offset && !peer.recv_offset && !peer.remote_offset);

    double u[] = {rank + 1, 10, 0, 0, 7};
    haloex_array array = ARRAY(u);
    OK(haloex_plan_begin(plan, &array, 1, 0, NULL, NULL));
    while (!ready) OK(haloex_plan_progress(plan, &ready));
    OK(haloex_plan_end(plan, &array, 1, 0, HALOEX_OP_COPY, NULL));
    OK(haloex_plan_exchange(plan, &array, 1, 5, HALOEX_OP_ADD, NULL));
    OK(haloex_plan_begin_separate(plan, &array, 1, NULL, NULL));
    OK(haloex_plan_end_separate(plan, &array, 1, HALOEX_OP_MAX, NULL));
    OK(haloex_plan_exchange_separate(plan, &array, 1, HALOEX_OP_MUL, NULL));
    OK(haloex_plan_wait(plan));
    EXPECT(u[2] == 2 * (other + 1) * (other + 1) && u[3] == 200 && u[4] == 7);
    OK(haloex_plan_free(&plan));

    haloex_axis axis = {5, 2, 1, 1, 1};
    OK(haloex_grid_create_plan(context, &axis, 1, 0, HALOEX_LAST_AXIS_FASTEST, options, &plan));
    u[1] = 10 * rank + 1, u[2] = 10 * rank + 2;
    OK(haloex_plan_exchange(plan, &array, 1, 0, HALOEX_OP_COPY, NULL));
    EXPECT(u[0] == 10 * other + 2 && u[3] == 10 * other + 1 && u[4] == 7);
    OK(haloex_plan_free(&plan));
}

static void gather_scatters(haloex_context *context, const haloex_plan_options *options) {
    int64_t ids[] = {7, 0, 7};
    haloex_gather *gather;
    OK(haloex_gather_create(context, ids, 3, 0, options, &gather));
    OK(haloex_gather_tune(gather));
    double u[] = {1, 5, 1};
    haloex_array array = ARRAY(u);
    OK(haloex_gather_begin(gather, &array, 1, 0, HALOEX_OP_ADD, HALOEX_FORWARD, NULL, NULL));
    OK(haloex_gather_progress(gather, NULL));
    OK(haloex_gather_end(gather, &array, 1, 0, NULL));
    OK(haloex_gather_exchange(gather, &array, 1, 3, HALOEX_OP_ADD, HALOEX_TRANSPOSED, NULL));
    OK(haloex_gather_begin_separate(gather, &array, 1, HALOEX_OP_ADD, HALOEX_FORWARD, NULL, NULL));
    OK(haloex_gather_end_separate(gather, &array, 1, NULL));
    OK(haloex_gather_exchange_separate(gather, &array, 1, HALOEX_OP_MIN, HALOEX_FORWARD, NULL));
    OK(haloex_gather_wait(gather));
    EXPECT(u[0] == 64 && u[1] == 5 && u[2] == 64);
    OK(haloex_gather_free(&gather));

    OK(haloex_gather_make_unique(context, ids, 3));
    int positive = (ids[0] > 0) + (ids[2] > 0);
    MPI_Allreduce(MPI_IN_PLACE, &positive, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    EXPECT(positive == 1);
}

static void rings(void) {
    haloex_ring_options options;
    OK(haloex_ring_options_default(&options, sizeof options));
    EXPECT(options.struct_size == sizeof options && options.element == HALOEX_F64 && options.memory == HALOEX_MEMORY_HOST);
    options.tag = 5, options.transports = "mpi";
    haloex_ring *ring;
    OK(haloex_ring_create(HALOEX_COMM_WORLD, &options, &ring));
    double from_prev[1], from_next[1], start[] = {10 * rank + 1}, end[] = {10 * rank + 2};
    haloex_halo halo = {ARRAY(from_prev), ARRAY(from_next), ARRAY(start), ARRAY(end)};
    OK(haloex_ring_wrap(ring, &halo, 1, 1, NULL));
    EXPECT(*from_prev == *end && *from_next == *start);
    OK(haloex_ring_exchange(ring, &halo, 1, 1, other, other, NULL));
    OK(haloex_ring_wait(ring));
    int32_t transport;
    OK(haloex_ring_transport(ring, other, &transport));
    EXPECT(*from_prev == 10 * other + 2 && *from_next == 10 * other + 1 && transport == HALOEX_TRANSPORT_MPI);
    OK(haloex_copy(&halo.recv_start, &halo.send_start, 1, HALOEX_MEMORY_HOST, NULL));
    EXPECT(*from_prev == *start);
    OK(haloex_ring_free(&ring));
}

static void building_blocks(void) {
    haloex_reqs *requests;
    int32_t sent[] = {0, rank + 1}, received[] = {0, 0}, number, done;
    OK(haloex_init_reqs(2, MPI_Comm_c2f(MPI_COMM_WORLD), &requests));
    OK(haloex_irecv(received, 0, 4, other, 3, requests, 1));
    OK(haloex_isend(sent, 4, 4, other, 3, requests, 2));
    OK(haloex_waitany(1, requests, &number));
    OK(haloex_waitall(2, requests));
    OK(haloex_test(requests, 2, &done));
    EXPECT(number == 1 && done && received[0] == other + 1);
    OK(haloex_free_reqs(&requests));

    /* The test hides every GPU, so these calls get as far as looking for one. */
    double u[1], buffer[1];
    int32_t index[] = {1};
    EXPECT(haloex_gs_pack(HALOEX_F64, u, buffer, index, 0, 1, NULL) == HALOEX_ERROR_DEVICE);
    EXPECT(haloex_gs_unpack(HALOEX_F64, u, HALOEX_OP_ADD, buffer, index, 0, 1, NULL) == HALOEX_ERROR_DEVICE);
    EXPECT(haloex_gs_pack_vec(HALOEX_F64, u, buffer, index, 0, 1, 1, 1, NULL) == HALOEX_ERROR_DEVICE);
    EXPECT(haloex_gs_unpack_vec(HALOEX_F64, u, HALOEX_OP_ADD, buffer, index, 0, 1, 1, 1, NULL) == HALOEX_ERROR_DEVICE);
}

static void rank_handler(haloex_rank *me) {
    char text[2048];
    double seconds, again;
    OK(haloex_rank_describe(me, text, sizeof text));
    OK(haloex_rank_print(me, text));
    OK(haloex_rank_barrier(me, &seconds));
    OK(haloex_rank_tic(me));
    OK(haloex_rank_toc(me, &seconds));
    OK(haloex_rank_elapsed(me, &again));
    EXPECT(seconds == again);

    haloex_device_properties properties = {"a name", {0}, 1, 2, 3, 4, 5, 6, 7, {8, 9, 10}, 11, 12, 13, {14, 15}};
    OK(haloex_device_describe(&properties, text, sizeof text));
    EXPECT(strstr(text, "a name") && strstr(text, "8, 9, 10") && strstr(text, "14.15"));
    EXPECT(haloex_device_count() == 0 && haloex_device_check() == HALOEX_ERROR_DEVICE);
    EXPECT(haloex_device_get_properties(0, &properties, sizeof properties) == HALOEX_ERROR_DEVICE);
    EXPECT(!strcmp(haloex_status_name(haloex_rank_bind_device(me)), "HALOEX_ERROR_DEVICE"));

    int32_t cells[] = {65, 8, 3}, block[] = {32, 8, 1}, grid[3];
    OK(haloex_launch_read_block("/dev/null", 1, block));
    OK(haloex_launch_grid(cells, block, grid));
    EXPECT(grid[0] == 3 && grid[1] == 1 && grid[2] == 3);
}

int main(void) {
    /* The library must write no more of a struct than the caller's header knew of. */
    struct {
        haloex_plan_options plan;
        int64_t after_plan;
        haloex_rank_options rank;
        int64_t after_rank;
        haloex_rank_info info;
        int64_t after_info;
    } s = {.after_plan = -1, .after_rank = -1, .after_info = -1};
    haloex_rank *me, *second;
    OK(haloex_rank_options_default(&s.rank, sizeof s.rank));
    s.rank.start_mpi = 1, s.rank.threads = 0, s.rank.use_device = 0, s.rank.prefix_digits = 2;
    OK(haloex_rank_create(&s.rank, &me));
    OK(haloex_rank_get_info(me, &s.info, sizeof s.info));
    rank = s.info.rank, other = 1 - rank;
    EXPECT(s.info.rank_count == 2 && s.info.node_rank == rank && s.info.node_rank_count == 2 && s.info.device == -1);
    EXPECT(s.info.host_memory_bytes > 0 && !s.info.device_memory_bytes && !strncmp(s.info.prefix, "[mpi-0", 6));
    OK(haloex_plan_options_default(&s.plan, sizeof s.plan));
    EXPECT(s.plan.element == HALOEX_F64 && s.plan.memory == HALOEX_MEMORY_HOST && s.plan.max_components == 1);
    EXPECT(s.after_plan == -1 && s.after_rank == -1 && s.after_info == -1);
    s.plan.index_base = 1, s.plan.transports = "mpi", s.plan.name = "released";

    haloex_context *context;
    OK(haloex_context_create(HALOEX_COMM_WORLD, &context));
    plans(context, &s.plan);
    gather_scatters(context, &s.plan);
    EXPECT(haloex_context_refuse(context, "my reason") != HALOEX_OK && strstr(haloex_last_error(), "my reason"));
    OK(haloex_context_free(&context));
    rings();
    building_blocks();
    rank_handler(me);

    OK(haloex_rank_create(NULL, &second));
    OK(haloex_rank_free(&second));
    OK(haloex_rank_finalize(&me));
    printf("haloex %s serves this program\n", haloex_version());
    return 0;
}
