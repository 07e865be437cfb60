/* One errno per hart, each on its own cache line. */
#include <errno.h>
#include <etsoc/isa/hart.h>
#include <etsoc/isa/utils.h>

enum { HARTS = 64 * (SHIRE_MASTER + 1) };

static CACHE_STRUCT({ int value; }) cells[HARTS];

int *__errno_location(void) { return &cells[get_hart_id()].value; }
