/* The block operations that the compiler itself calls. Weak, so that a kernel may bring its own. */
#include <etsoc/common/utils.h>
#include <string.h>

#define ROUTINE __attribute__((weak, no_builtin))

/* Plain loads and stores take any alignment on this chip. */
typedef uint64_t __attribute__((aligned(1), may_alias)) word;

ROUTINE void *memset(void *target, int byte, size_t size)
{
    unsigned char *to = target;
    uint64_t pattern = (unsigned char)byte * 0x0101010101010101;
    for (; size >= sizeof(word); size -= sizeof(word), to += sizeof(word))
        *(word *)to = pattern;
    while (size--)
        *to++ = (unsigned char)byte;
    return target;
}

static __attribute__((no_builtin)) void *copy_upward(void *target, const void *source, size_t size)
{
    unsigned char *to = target;
    const unsigned char *from = source;
    for (; size >= sizeof(word); size -= sizeof(word), to += sizeof(word), from += sizeof(word))
        *(word *)to = *(const word *)from;
    while (size--)
        *to++ = *from++;
    return target;
}

ROUTINE void *memcpy(void *target, const void *source, size_t size)
{
    return copy_upward(target, source, size);
}

ROUTINE void *memmove(void *target, const void *source, size_t size)
{
    if ((uintptr_t)target - (uintptr_t)source >= size)
        return copy_upward(target, source, size);
    while (size--)
        ((unsigned char *)target)[size] = ((const unsigned char *)source)[size];
    return target;
}

ROUTINE int memcmp(const void *left, const void *right, size_t size)
{
    const unsigned char *a = left, *b = right;
    for (size_t i = 0; i < size; i++)
        if (a[i] != b[i])
            return a[i] - b[i];
    return 0;
}

ROUTINE size_t strlen(const char *text)
{
    size_t length = 0;
    while (text[length])
        length++;
    return length;
}

ROUTINE int bcmp(const void *left, const void *right, size_t size) { return memcmp(left, right, size); }

ROUTINE void *et_memset(void *target, int byte, size_t size) { return memset(target, byte, size); }
ROUTINE void *et_memcpy(void *target, const void *source, size_t size) { return memcpy(target, source, size); }
ROUTINE int et_memcmp(const void *left, const void *right, size_t size) { return memcmp(left, right, size); }
ROUTINE size_t et_strlen(const char *text) { return strlen(text); }
