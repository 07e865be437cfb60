/* The steps of small programs. Build with -DKERNEL=name. */
#include <etsoc/isa/atomic.h>
#include <platform.h>

typedef struct {
    uint32_t *words;
    uint32_t value;
} arguments;

ETDIST_INLINE int adds(const arguments *args)
{
    if (get_hart_id() % 64 == 0)
        atomic_add_global_32(args->words, args->value);
    return 0;
}

// etdist: accept data race - the last hart to come wins
static inline int swaps(const arguments *args)
{
    atomic_exchange_global_32(args->words, get_hart_id());
    return 0;
}

ETDIST_INLINE int shares(const arguments *args)
{
    args->words[get_hart_id()] = args->value;
    return 0;
}

ETDIST_INLINE int stores(const arguments *args)
{
    if (get_hart_id() % 64 == 0)
        args->words[0] = args->value;
    return 0;
}

ETDIST_INLINE int awaits(const arguments *args)
{
    while (get_hart_id() % 64 == 0 && atomic_load_global_32(args->words) != args->value) {}
    return 0;
}

ETDIST_INLINE int expects(const arguments *args)
{
    if (get_hart_id() == 0)
        et_printf("found %u", args->words[0]);
    return get_hart_id() == 0 && args->words[0] != args->value ? -7 : 0;
}

int64_t entry_point(const arguments *args) { return KERNEL(args); }
