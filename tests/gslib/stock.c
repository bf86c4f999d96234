/* Stand-ins for gslib's and Nek5000's own definitions. gslib's C calls count themselves, and the others must
   never run. */
#include <stdlib.h>

int stock_calls;

/* As large as gslib's handle, whose second word after the communicator is an address. */
static void *stock_handle[16];

void *gslib_gs_setup(void) {
    stock_calls++;
    return stock_handle;
}

#define COUNTS(name) \
    void name(void) { stock_calls++; }
COUNTS(gslib_gs)
COUNTS(gslib_gs_vec)
COUNTS(gslib_gs_many)
COUNTS(gslib_igs)
COUNTS(gslib_igs_vec)
COUNTS(gslib_igs_many)
COUNTS(gslib_gs_wait)
COUNTS(gslib_gs_free)

#define NEVER_RUNS(name) \
    void name(void) { abort(); }
NEVER_RUNS(gslib_gs_hf2c)
NEVER_RUNS(fgslib_gs_setup_)
NEVER_RUNS(fgslib_gs_setup_pick_)
NEVER_RUNS(fgslib_gs_op_)
NEVER_RUNS(fgslib_gs_op_vec_)
NEVER_RUNS(fgslib_gs_op_many_)
NEVER_RUNS(fgslib_gs_op_fields_)
NEVER_RUNS(fgslib_igs_op_)
NEVER_RUNS(fgslib_igs_op_vec_)
NEVER_RUNS(fgslib_igs_op_many_)
NEVER_RUNS(fgslib_gs_op_wait_)
NEVER_RUNS(fgslib_gs_free_)
NEVER_RUNS(fgslib_gs_unique_)
NEVER_RUNS(gop_)
NEVER_RUNS(igop_)
NEVER_RUNS(i8gop_)
