/* Every hart says where it is. */
#include <etsoc/common/utils.h>
#include <etsoc/isa/hart.h>

int64_t entry_point(void)
{
    et_printf("Hello from hart %u in shire %u\n", get_hart_id(), get_shire_id());
    return 0;
}
