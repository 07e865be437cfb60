/* snprintf. Doubles are printed exactly, with integer arithmetic alone. */
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

typedef struct {
    char *text;
    size_t capacity, length;
} output;

typedef struct {
    bool left, zeros, alternate;
    char positive_sign, conversion;
    int width, precision; /* the precision is negative if not given */
} specification;

static void put(output *out, char character)
{
    if (out->length + 1 < out->capacity)
        out->text[out->length] = character;
    out->length++;
}

static void repeat(output *out, char character, int count)
{
    while (count-- > 0)
        put(out, character);
}

/* Writes what precedes a body of `size` characters. Returns the blanks that must follow it. */
static int open_field(output *out, const specification *spec, const char *prefix, int size)
{
    int padding = spec->width - size;
    for (const char *next = prefix; *next; next++)
        padding--;
    if (!spec->left && !spec->zeros)
        repeat(out, ' ', padding);
    while (*prefix)
        put(out, *prefix++);
    if (!spec->left && spec->zeros)
        repeat(out, '0', padding);
    return spec->left ? padding : 0;
}

static void put_text(output *out, specification *spec, const char *prefix, const char *text, int size)
{
    spec->zeros = false;
    int blanks = open_field(out, spec, prefix, size);
    for (int i = 0; i < size; i++)
        put(out, text[i]);
    repeat(out, ' ', blanks);
}

static void put_integer(output *out, specification *spec, const char *prefix, uint64_t value, unsigned base)
{
    const char *alphabet = spec->conversion == 'X' ? "0123456789ABCDEF" : "0123456789abcdef";
    char digits[64];
    int count = 0;
    for (; value; value /= base)
        digits[count++] = alphabet[value % base];

    int size = spec->precision < 0 ? 1 : spec->precision;
    if (size <= count)
        size = count + (base == 8 && spec->alternate);
    spec->zeros &= spec->precision < 0;
    int blanks = open_field(out, spec, prefix, size);
    repeat(out, '0', size - count);
    while (count)
        put(out, digits[--count]);
    repeat(out, ' ', blanks);
}

/* A whole number in base 10^9, lowest limb first, divided by 10^scale. A double has up to 767 digits. */
enum { LIMB = 1000000000, LIMB_DIGITS = 9, LIMBS = 88 };
typedef struct {
    uint32_t limbs[LIMBS];
    int count, scale;
} decimal;

static const uint32_t POWERS_OF_TEN[] = {1, 10, 100, 1000, 10000, 100000, 1000000, 10000000, 100000000};

static void multiply_add(decimal *number, int first_limb, uint32_t factor, uint64_t carry)
{
    for (int i = first_limb; i < number->count || carry; i++) {
        if (i == number->count)
            number->limbs[number->count++] = 0;
        carry += (uint64_t)number->limbs[i] * factor;
        number->limbs[i] = (uint32_t)(carry % LIMB);
        carry /= LIMB;
    }
}

static void set_decimal(decimal *number, uint64_t mantissa, int exponent)
{
    number->count = number->scale = 0;
    if (!mantissa)
        return;
    for (; mantissa % 2 == 0; mantissa /= 2)
        exponent++;
    multiply_add(number, 0, 1, mantissa);
    for (; exponent > 0; exponent--)
        multiply_add(number, 0, 2, 0);
    for (; exponent < 0; exponent++, number->scale++)
        multiply_add(number, 0, 5, 0);
}

/* The digit that is worth 10^place. */
static int digit(const decimal *number, int place)
{
    int index = place + number->scale;
    if (index < 0 || index / LIMB_DIGITS >= number->count)
        return 0;
    return (int)(number->limbs[index / LIMB_DIGITS] / POWERS_OF_TEN[index % LIMB_DIGITS] % 10);
}

static int leading_place(const decimal *number)
{
    if (!number->count)
        return 0;
    int place = number->count * LIMB_DIGITS - number->scale;
    while (!digit(number, place))
        place--;
    return place;
}

/* Rounds to nearest, ties to even. The digits below `place` mean nothing afterwards. */
static void round_at(decimal *number, int place)
{
    bool breaks_tie = digit(number, place) % 2;
    for (int lower = place - 2; lower >= -number->scale; lower--)
        breaks_tie |= digit(number, lower) != 0;
    if (digit(number, place - 1) + breaks_tie > 5) {
        int index = place - 1 + number->scale;
        multiply_add(number, index / LIMB_DIGITS, 1, 5 * POWERS_OF_TEN[index % LIMB_DIGITS]);
    }
}

static __attribute__((noinline)) void put_double(output *out, specification *spec, uint64_t bits)
{
    const char sign[] = {bits >> 63 ? '-' : spec->positive_sign, 0};
    bool capitals = spec->conversion < 'a';
    uint64_t fraction = bits & ((1ULL << 52) - 1);
    int biased = bits >> 52 & 0x7FF;
    if (biased == 0x7FF) {
        put_text(out, spec, sign, fraction ? (capitals ? "NAN" : "nan") : (capitals ? "INF" : "inf"), 3);
        return;
    }
    decimal number;
    set_decimal(&number, biased ? fraction | 1ULL << 52 : fraction, (biased ? biased : 1) - 1075);

    char style = spec->conversion | ('a' - 'A');
    int decimals = spec->precision < 0 ? 6 : spec->precision;
    if (style == 'g' && decimals)
        decimals--;
    round_at(&number, (style == 'f' ? 0 : leading_place(&number)) - decimals);

    int leading = leading_place(&number);
    bool scientific = style == 'e' || (style == 'g' && (leading < -4 || leading > decimals));
    int units = scientific ? leading : 0, first = leading > units ? leading : units;
    int last = (style == 'f' ? 0 : leading) - decimals;
    while (style == 'g' && !spec->alternate && last < units && !digit(&number, last))
        last++;

    bool point = last < units || spec->alternate;
    int magnitude = leading < 0 ? -leading : leading;
    int exponent_size = scientific ? 4 + (magnitude >= 100) : 0;
    int blanks = open_field(out, spec, sign, first - last + 1 + point + exponent_size);
    for (int place = first; place >= last; place--) {
        put(out, (char)('0' + digit(&number, place)));
        if (place == units && point)
            put(out, '.');
    }
    if (scientific) {
        put(out, capitals ? 'E' : 'e');
        put_integer(out, &(specification){.precision = 2}, leading < 0 ? "-" : "+", (uint64_t)magnitude, 10);
    }
    repeat(out, ' ', blanks);
}

static int read_count(const char **format, va_list *arguments)
{
    if (**format == '*') {
        ++*format;
        return va_arg(*arguments, int);
    }
    int count = 0;
    while (**format >= '0' && **format <= '9')
        count = 10 * count + *(*format)++ - '0';
    return count;
}

static specification read_specification(const char **format, va_list *arguments)
{
    specification spec = {.precision = -1};
    for (;; ++*format) {
        if (**format == '-')
            spec.left = true;
        else if (**format == '0')
            spec.zeros = true;
        else if (**format == '#')
            spec.alternate = true;
        else if (**format == '+' || **format == ' ')
            spec.positive_sign = spec.positive_sign == '+' ? '+' : **format;
        else
            break;
    }
    spec.width = read_count(format, arguments);
    if (spec.width < 0) {
        spec.left = true;
        spec.width = -spec.width;
    }
    if (**format == '.') {
        ++*format;
        spec.precision = read_count(format, arguments);
    }
    return spec;
}

static int read_integer_width(const char **format)
{
    for (int bits = 32;; ++*format) {
        if (**format == 'h')
            bits /= 2;
        else if (**format == 'l' || **format == 'j' || **format == 'z' || **format == 't')
            bits = 64;
        else
            return bits;
    }
}

static void put_argument(output *out, specification *spec, int bits, va_list *arguments)
{
    /* Every argument, a double included, fills one 64-bit slot. */
    uint64_t slot = va_arg(*arguments, uint64_t);
    uint64_t value = slot << (64 - bits) >> (64 - bits);
    int64_t signed_value = (int64_t)(slot << (64 - bits)) >> (64 - bits);
    bool marked = spec->alternate && value;

    switch (spec->conversion) {
    case 'd':
    case 'i':
        if (signed_value < 0)
            return put_integer(out, spec, "-", -(uint64_t)signed_value, 10);
        return put_integer(out, spec, (const char[]){spec->positive_sign, 0}, value, 10);
    case 'u': return put_integer(out, spec, "", value, 10);
    case 'o': return put_integer(out, spec, "", value, 8);
    case 'b': return put_integer(out, spec, marked ? "0b" : "", value, 2);
    case 'x': return put_integer(out, spec, marked ? "0x" : "", value, 16);
    case 'X': return put_integer(out, spec, marked ? "0X" : "", value, 16);
    case 'p': return put_integer(out, spec, "0x", slot, 16);
    case 'c': return put_text(out, spec, "", (const char[]){(char)slot}, 1);
    case 's': {
        const char *text = slot ? (const char *)slot : "(null)";
        int size = 0;
        while (size != spec->precision && text[size])
            size++;
        return put_text(out, spec, "", text, size);
    }
    case 'e': case 'f': case 'g':
    case 'E': case 'F': case 'G': return put_double(out, spec, slot);
    default:
        put(out, '%');
        put(out, spec->conversion);
    }
}

__attribute__((weak)) int vsnprintf(char *text, size_t capacity, const char *format, va_list arguments)
{
    output out = {text, capacity, 0};
    for (; *format; format++) {
        if (*format != '%' || *++format == '%') {
            put(&out, *format);
            continue;
        }
        specification spec = read_specification(&format, &arguments);
        int bits = read_integer_width(&format);
        spec.conversion = *format;
        if (!spec.conversion)
            break;
        put_argument(&out, &spec, bits, &arguments);
    }
    if (capacity)
        text[out.length < capacity ? out.length : capacity - 1] = 0;
    return (int)out.length;
}

__attribute__((weak)) int snprintf(char *text, size_t capacity, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(text, capacity, format, arguments);
    va_end(arguments);
    return length;
}

__attribute__((weak)) int sprintf(char *text, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(text, SIZE_MAX, format, arguments);
    va_end(arguments);
    return length;
}
