/* gslib's C calls over haloex-gslib. With an argument, the program makes that mistake instead. */
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#define CHECK(claim) \
    if (!(claim)) fprintf(stderr, "line %d: %s is false\n", __LINE__, #claim), MPI_Abort(MPI_COMM_WORLD, 1)

enum { DOUBLE, FLOAT, INT, LONG };
enum { ADD, MUL, MIN, MAX };
enum { AUTO, PAIRWISE };

struct comm {
    uint32_t rank, size;
    MPI_Comm comm;
};

#define CODES int type, int op, unsigned transposed, void *handle, void *buffer
void *gslib_gs_setup(const int64_t *, uint32_t, const struct comm *, int unique, int method, int verbose);
void *gslib_gs_hf2c(int);
void gslib_gs(void *, CODES);
void gslib_gs_vec(void *, unsigned, CODES);
void gslib_gs_many(void *const *, unsigned, CODES);
void gslib_igs(void *, CODES, int *);
void gslib_igs_vec(void *, unsigned, CODES, int *);
void gslib_igs_many(void *const *, unsigned, CODES, int *);
void gslib_gs_wait(int);
void gslib_gs_free(void *);

void fgslib_gs_setup_(int *, const int64_t *, const int *, const MPI_Fint *, const int *);
void fgslib_gs_op_(const int *, void *, const int *, const int *, const int *);
void fgslib_igs_op_(const int *, void *, const int *, const int *, const int *, int *);
void fgslib_gs_op_many_(const int *, void *, void *, void *, void *, void *, void *, const int *, const int *,
                        const int *, const int *);
void fgslib_gs_op_wait_(const int *);
void fgslib_gs_free_(const int *);
void gop_(double *, double *, const char *, const int *);

extern int stock_calls;
int nekmpi_[5];

#define AT(number) (&(int){number})

static const int64_t ids[] = {5, 5, 0};

static int fortran_handle(int size) {
    int handle;
    fgslib_gs_setup_(&handle, ids, AT(3), &(MPI_Fint){MPI_Comm_c2f(MPI_COMM_WORLD)}, &size);
    return handle;
}

static void make_mistake(const char *mistake) {
#define IS(name) (strcmp(mistake, name) == 0)
    double u[3] = {0};
    int handle = fortran_handle(IS("a_wrong_size") ? 5 : 1), wait;
    if (IS("a_freed_handle")) fgslib_gs_free_(&handle);
    fgslib_gs_op_(IS("an_unknown_handle") ? AT(7) : &handle, IS("a_null_array") ? NULL : u, AT(IS("a_bad_type") ? 4 : 1),
                  AT(IS("a_bad_op") ? 0 : 1), AT(0));
    fgslib_gs_op_many_(&handle, u, u, u, u, u, u, AT(IS("seven_arrays") ? 7 : 1), AT(1), AT(1), AT(0));
    fgslib_igs_op_(&handle, u, AT(1), AT(1), AT(0), &wait);
    fgslib_gs_op_wait_(&wait);
    if (IS("a_second_wait")) fgslib_gs_op_wait_(&wait);
    if (IS("a_bad_reduction")) gop_(u, u + 1, "max", AT(1));
}

static void an_automatic_method_gets_haloex(struct comm comm) {
    /* The handle must outlive the communicator that it was made on. */
    MPI_Comm_dup(MPI_COMM_WORLD, &comm.comm);
    void *handle = gslib_gs_setup(ids, 3, &comm, 0, AUTO, 0), *unique = gslib_gs_setup(ids, 3, &comm, 1, AUTO, 0);
    MPI_Comm_free(&comm.comm);
    const int size = (int)comm.size;
    int wait;

    float floats[] = {1, 2, 7};
    gslib_gs(floats, FLOAT, ADD, 0, handle, NULL);
    CHECK(floats[0] == 3.0f * size && floats[1] == 3.0f * size && floats[2] == 7);

    long pairs[] = {1, -(1L << 40 >> comm.rank), 2, 0, 7, 7};
    gslib_gs_vec(pairs, 2, LONG, MIN, 0, handle, NULL);
    CHECK(pairs[0] == 1 && pairs[2] == 1 && pairs[1] == pairs[3] && pairs[3] == -(1L << 40) && pairs[5] == 7);
    gslib_igs_vec(pairs, 2, LONG, ADD, 0, handle, NULL, &wait);
    gslib_gs_wait(wait);
    CHECK(pairs[2] == 2 * size && pairs[1] == -(1L << 41) * size);

    int fields[40][3];
    void *arrays[40];
    for (int i = 0; i < 40; i++) fields[i][0] = fields[i][2] = i, fields[i][1] = 0, arrays[i] = fields[i];
    gslib_gs_many(arrays, 40, INT, MAX, 0, handle, NULL);
    gslib_igs_many(arrays, 40, INT, ADD, 0, handle, NULL, &wait);
    memset(arrays, 0, sizeof arrays);
    gslib_gs_wait(wait);
    for (int i = 0; i < 40; i++) CHECK(fields[i][0] == 2 * i * size && fields[i][1] == fields[i][0] && fields[i][2] == i);

    /* One point of one rank owns the id, and only that one gets the sum. */
    double ones[] = {1, 1, 1}, total;
    gslib_igs(ones, DOUBLE, ADD, 1, unique, NULL, &wait);
    gslib_gs_wait(wait);
    MPI_Allreduce(&(double){ones[0] + ones[1]}, &total, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    CHECK(total == 4 * size - 1);

    gslib_gs_free(unique);
    gslib_gs_free(handle);
    CHECK(stock_calls == 0);
}

static void a_fortran_handle_works_in_c(struct comm comm) {
    struct comm *handle = gslib_gs_hf2c(fortran_handle((int)comm.size));
    CHECK(handle->comm == MPI_COMM_WORLD && handle->rank == comm.rank && handle->size == comm.size);
    double u[] = {2, 1, 7};
    gslib_gs(u, DOUBLE, MUL, 0, handle, NULL);
    CHECK(u[1] == 1 << comm.size && stock_calls == 0);
}

static void a_named_method_keeps_gslib(struct comm comm) {
    void *handle = gslib_gs_setup(ids, 3, &comm, 0, PAIRWISE, 0);
    int wait = 0;
    gslib_gs(NULL, DOUBLE, ADD, 0, handle, NULL);
    gslib_gs_vec(NULL, 2, DOUBLE, ADD, 0, handle, NULL);
    gslib_gs_many(NULL, 2, DOUBLE, ADD, 0, handle, NULL);
    gslib_igs(NULL, DOUBLE, ADD, 0, handle, NULL, &wait);
    gslib_igs_vec(NULL, 2, DOUBLE, ADD, 0, handle, NULL, &wait);
    gslib_igs_many(NULL, 2, DOUBLE, ADD, 0, handle, NULL, &wait);
    gslib_gs_wait(wait);
    gslib_gs_free(handle);
    CHECK(stock_calls == 9);
}

int main(int count, char **arguments) {
    int rank, size;
    MPI_Init(&count, &arguments);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    const struct comm comm = {(uint32_t)rank, (uint32_t)size, MPI_COMM_WORLD};
    if (count > 1) {
        make_mistake(arguments[1]);
    } else {
        an_automatic_method_gets_haloex(comm);
        a_fortran_handle_works_in_c(comm);
        a_named_method_keeps_gslib(comm);
    }
    MPI_Finalize();
}
