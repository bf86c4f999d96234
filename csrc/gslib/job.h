/* What all of haloex-gslib's entry points share: a context for each communicator, and the end of the job. */
#ifndef HALOEX_GSLIB_JOB_H
#define HALOEX_GSLIB_JOB_H

#include <haloex.h>
#include <mpi.h>
#include <stdbool.h>

/* Defines the entry point `name`. The link's --wrap flags send all calls of `name` to `__wrap_name`, wherever gslib
   stands on the link line. The plain name is weak, so that it never clashes with gslib's or Nek5000's own. */
#define ENTRY_POINT(name, ...) \
    void __wrap_##name(__VA_ARGS__); \
    void name(__VA_ARGS__) __attribute__((weak, alias("__wrap_" #name))); \
    void __wrap_##name(__VA_ARGS__)

/* Prints the rank, the name of the solver's `call` and the message, and ends the job. gslib's calls return no
   status, so this is the only way to refuse one. */
_Noreturn void haloex_gslib_fail(const char *call, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Ends the job with haloex's message unless `status` is HALOEX_OK. */
static inline void check(const char *call, haloex_status status) {
    if (status != HALOEX_OK) haloex_gslib_fail(call, "%s (%s)", haloex_last_error(), haloex_status_name(status));
}

/* The communicator with that Fortran handle. */
MPI_Comm haloex_gslib_comm(const char *call, MPI_Fint fortran_comm);

/* The context of `comm`, which lives as long as `comm` or a duplicate of it does. The first call is collective. */
haloex_context *haloex_gslib_context(const char *call, MPI_Comm comm);

/* Says on rank 0 of `comm` that haloex serves `what`, unless `*said` shows that this was done before. */
void haloex_gslib_announce(MPI_Comm comm, const char *what, bool *said);

#endif
