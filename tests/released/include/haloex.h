/* The header of release 0.1.0 without its comments. It is frozen: never edit or regenerate it. */
#ifndef HALOEX_H
#define HALOEX_H
#include <stddef.h>
#include <stdint.h>
#define HALOEX_OK 0
#define HALOEX_ERROR_INVALID_ARGUMENT 1
#define HALOEX_ERROR_INVALID_STATE 2
#define HALOEX_ERROR_MISMATCH 3
#define HALOEX_ERROR_UNREACHABLE 4
#define HALOEX_ERROR_SETTING 5
#define HALOEX_ERROR_LIMIT 6
#define HALOEX_ERROR_OUT_OF_MEMORY 7
#define HALOEX_ERROR_TIMEOUT 8
#define HALOEX_ERROR_PEER_FAILED 9
#define HALOEX_ERROR_MPI 10
#define HALOEX_ERROR_DEVICE 11
#define HALOEX_ERROR_UNSUPPORTED 12
#define HALOEX_ERROR_INTERNAL 13
#define HALOEX_ELEMENT_UNKNOWN 0
#define HALOEX_F32 1
#define HALOEX_F64 2
#define HALOEX_I32 3
#define HALOEX_I64 4
#define HALOEX_OP_ADD 1
#define HALOEX_OP_MUL 2
#define HALOEX_OP_MIN 3
#define HALOEX_OP_MAX 4
#define HALOEX_OP_COPY 5
#define HALOEX_MEMORY_HOST 1
#define HALOEX_MEMORY_DEVICE 2
#define HALOEX_TRANSPORT_NONE 0
#define HALOEX_TRANSPORT_SHM 1
#define HALOEX_TRANSPORT_MPI 2
#define HALOEX_TRANSPORT_STAGED 3
#define HALOEX_TRANSPORT_IPC 4
#define HALOEX_TRANSPORT_NVSHMEM 5
#define HALOEX_TRANSPORT_LOCAL 6
#define HALOEX_SIZE_UNKNOWN -1
#define HALOEX_SIZE_NOT_CONTIGUOUS -2
#define HALOEX_COMM_WORLD -2147483647
#define HALOEX_FORWARD 0
#define HALOEX_TRANSPOSED 1
#define HALOEX_LAST_AXIS_FASTEST 1
#define HALOEX_FIRST_AXIS_FASTEST 2
typedef struct haloex_context haloex_context;
typedef struct haloex_gather haloex_gather;
typedef struct haloex_plan haloex_plan;
typedef struct haloex_rank haloex_rank;
typedef struct haloex_reqs haloex_reqs;
typedef struct haloex_ring haloex_ring;
typedef int32_t haloex_status;
typedef struct {
  void *data;
  int64_t size;
  int32_t element;
} haloex_array;
typedef struct {
  char name[256];
  uint8_t uuid[16];
  int64_t memory_bytes;
  int32_t shared_bytes_per_block;
  int32_t constant_bytes;
  int32_t l2_cache_bytes;
  int32_t registers_per_block;
  int32_t warp_size;
  int32_t max_threads_per_block;
  int32_t max_block[3];
  int32_t max_threads_per_processor;
  int32_t processors;
  int32_t clock_khz;
  int32_t capability[2];
} haloex_device_properties;
typedef struct {
  size_t struct_size;
  int32_t element;
  int32_t memory;
  int32_t max_components;
  int32_t index_base;
  const char *transports;
  const char *name;
} haloex_plan_options;
typedef struct {
  int64_t shape;
  int32_t ranks;
  int32_t halo;
  int32_t periodic;
  int32_t padding;
} haloex_axis;
typedef struct {
  int64_t length;
  int64_t peer_count;
  int64_t send_total;
  int64_t recv_total;
  int64_t slab_stride;
  int32_t element;
  int32_t memory;
} haloex_layout;
typedef struct {
  int32_t rank;
  int32_t transport;
  int64_t send_count;
  int64_t recv_count;
  int64_t send_offset;
  int64_t recv_offset;
  int64_t remote_offset;
} haloex_peer_layout;
typedef struct {
  int64_t peer_count;
  const int32_t *ranks;
  const int64_t *counts;
  int64_t index_count;
  const int32_t *indices;
} haloex_lists;
typedef struct {
  size_t struct_size;
  int32_t start_mpi;
  int32_t threads;
  int32_t use_device;
  int32_t prefix_digits;
} haloex_rank_options;
typedef struct {
  int32_t rank;
  int32_t rank_count;
  int32_t node_rank;
  int32_t node_rank_count;
  int32_t node_comm;
  int32_t device;
  int64_t host_memory_bytes;
  int64_t device_memory_bytes;
  char prefix[40];
} haloex_rank_info;
typedef struct {
  size_t struct_size;
  int32_t element;
  int32_t memory;
  int32_t tag;
  int32_t reserved;
  const char *transports;
} haloex_ring_options;
typedef struct {
  haloex_array recv_start;
  haloex_array recv_end;
  haloex_array send_start;
  haloex_array send_end;
} haloex_halo;
#ifdef __cplusplus
extern "C" {
#endif // __cplusplus
haloex_status haloex_copy(const haloex_array *dst, const haloex_array *src, int64_t count, int32_t memory, void
    *stream);
haloex_status haloex_gs_pack(int32_t element, const void *u, void *buf, const int32_t *dof, int64_t offset, int64_t
    n, void *stream);
haloex_status haloex_gs_unpack(int32_t element, void *u, int32_t op, const void *buf, const int32_t *dof, int64_t
    offset, int64_t n, void *stream);
haloex_status haloex_gs_pack_vec(int32_t element, const void *u, void *buf, const int32_t *dof, int64_t offset,
    int64_t n, int32_t nc, int64_t ns, void *stream);
haloex_status haloex_gs_unpack_vec(int32_t element, void *u, int32_t op, const void *buf, const int32_t *dof,
    int64_t offset, int64_t n, int32_t nc, int64_t ns, void *stream);
haloex_status haloex_init_reqs(int32_t n, int32_t comm, haloex_reqs **reqs);
haloex_status haloex_free_reqs(haloex_reqs **reqs);
haloex_status haloex_isend(const void *buf, int64_t offset_bytes, int64_t bytes, int32_t rank, int32_t tag,
    haloex_reqs *reqs, int32_t i);
haloex_status haloex_irecv(void *buf, int64_t offset_bytes, int64_t bytes, int32_t rank, int32_t tag, haloex_reqs
    *reqs, int32_t i);
haloex_status haloex_test(haloex_reqs *reqs, int32_t i, int32_t *flag);
haloex_status haloex_waitall(int32_t n, haloex_reqs *reqs);
haloex_status haloex_waitany(int32_t n, haloex_reqs *reqs, int32_t *i);
haloex_status haloex_context_create(int32_t comm, haloex_context **context);
haloex_status haloex_context_refuse(haloex_context *context, const char *reason);
haloex_status haloex_context_free(haloex_context **context);
int32_t haloex_device_count(void);
haloex_status haloex_device_get_properties(int32_t device, haloex_device_properties *properties, size_t struct_size);
haloex_status haloex_device_describe(const haloex_device_properties *properties, char *text, size_t text_bytes);
haloex_status haloex_device_check(void);
haloex_status haloex_launch_grid(const int32_t *cells, const int32_t *block, int32_t *grid);
haloex_status haloex_launch_read_block(const char *path, int32_t allow_missing, int32_t *block);
haloex_status haloex_gather_create(haloex_context *context, const int64_t *ids, int64_t count, int32_t unique, const
    haloex_plan_options *options, haloex_gather **gather);
haloex_status haloex_gather_make_unique(haloex_context *context, int64_t *ids, int64_t count);
haloex_status haloex_gather_begin(haloex_gather *gather, const haloex_array *u, int32_t components, int64_t stride,
    int32_t op, int32_t direction, void *stream, void *event);
haloex_status haloex_gather_end(haloex_gather *gather, const haloex_array *u, int32_t components, int64_t stride,
    void *stream);
haloex_status haloex_gather_exchange(haloex_gather *gather, const haloex_array *u, int32_t components, int64_t
    stride, int32_t op, int32_t direction, void *stream);
haloex_status haloex_gather_begin_separate(haloex_gather *gather, const haloex_array *u, int32_t components, int32_t
    op, int32_t direction, void *stream, void *event);
haloex_status haloex_gather_end_separate(haloex_gather *gather, const haloex_array *u, int32_t components, void
    *stream);
haloex_status haloex_gather_exchange_separate(haloex_gather *gather, const haloex_array *u, int32_t components,
    int32_t op, int32_t direction, void *stream);
haloex_status haloex_gather_progress(haloex_gather *gather, int32_t *ready);
haloex_status haloex_gather_wait(haloex_gather *gather);
haloex_status haloex_gather_tune(haloex_gather *gather);
haloex_status haloex_gather_free(haloex_gather **gather);
haloex_status haloex_grid_create_plan(haloex_context *context, const haloex_axis *axes, int32_t axis_count, int32_t
    corners, int32_t rank_order, const haloex_plan_options *options, haloex_plan **plan);
haloex_status haloex_plan_layout(haloex_plan *plan, haloex_layout *layout, size_t struct_size);
haloex_status haloex_plan_peer(haloex_plan *plan, int64_t position, haloex_peer_layout *peer, size_t struct_size);
haloex_status haloex_plan_options_default(haloex_plan_options *options, size_t struct_size);
haloex_status haloex_plan_create(haloex_context *context, int64_t length, const haloex_lists *send, const
    haloex_lists *recv, const haloex_plan_options *options, haloex_plan **plan);
haloex_status haloex_plan_tune(haloex_plan *plan);
haloex_status haloex_plan_free(haloex_plan **plan);
haloex_status haloex_rank_options_default(haloex_rank_options *options, size_t struct_size);
haloex_status haloex_rank_create(const haloex_rank_options *options, haloex_rank **rank);
haloex_status haloex_rank_bind_device(haloex_rank *rank);
haloex_status haloex_rank_get_info(const haloex_rank *rank, haloex_rank_info *info, size_t struct_size);
haloex_status haloex_rank_describe(const haloex_rank *rank, char *text, size_t text_bytes);
haloex_status haloex_rank_print(const haloex_rank *rank, const char *message);
void haloex_rank_abort(const haloex_rank *rank, int32_t code, const char *message);
haloex_status haloex_rank_barrier(haloex_rank *rank, double *seconds);
haloex_status haloex_rank_tic(haloex_rank *rank);
haloex_status haloex_rank_toc(haloex_rank *rank, double *seconds);
haloex_status haloex_rank_elapsed(const haloex_rank *rank, double *seconds);
haloex_status haloex_rank_free(haloex_rank **rank);
haloex_status haloex_rank_finalize(haloex_rank **rank);
haloex_status haloex_ring_options_default(haloex_ring_options *options, size_t struct_size);
haloex_status haloex_ring_create(int32_t comm, const haloex_ring_options *options, haloex_ring **ring);
haloex_status haloex_ring_exchange(haloex_ring *ring, const haloex_halo *halos, int32_t fields, int64_t count,
    int32_t prev, int32_t next, void *stream);
haloex_status haloex_ring_wrap(haloex_ring *ring, const haloex_halo *halos, int32_t fields, int64_t count, void
    *stream);
haloex_status haloex_ring_wait(haloex_ring *ring);
haloex_status haloex_ring_transport(haloex_ring *ring, int32_t rank, int32_t *transport);
haloex_status haloex_ring_free(haloex_ring **ring);
haloex_status haloex_plan_begin(haloex_plan *plan, const haloex_array *u, int32_t components, int64_t stride, void
    *stream, void *event);
haloex_status haloex_plan_end(haloex_plan *plan, const haloex_array *u, int32_t components, int64_t stride, int32_t
    op, void *stream);
haloex_status haloex_plan_exchange(haloex_plan *plan, const haloex_array *u, int32_t components, int64_t stride,
    int32_t op, void *stream);
haloex_status haloex_plan_begin_separate(haloex_plan *plan, const haloex_array *u, int32_t components, void *stream,
    void *event);
haloex_status haloex_plan_end_separate(haloex_plan *plan, const haloex_array *u, int32_t components, int32_t op,
    void *stream);
haloex_status haloex_plan_exchange_separate(haloex_plan *plan, const haloex_array *u, int32_t components, int32_t
    op, void *stream);
haloex_status haloex_plan_progress(haloex_plan *plan, int32_t *ready);
haloex_status haloex_plan_wait(haloex_plan *plan);
const char *haloex_version(void);
const char *haloex_last_error(void);
const char *haloex_status_name(haloex_status status);
const char *haloex_transport_name(int32_t transport);
void haloex_abort_on_error(haloex_status status);
#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus
#endif  /* HALOEX_H */
