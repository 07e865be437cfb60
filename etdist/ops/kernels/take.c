/* out[i] = table[indices[i]], where an entry of the table is `each` rows. */
#include "array.h"
#include <assert.h>

typedef struct {
    array out, table, indices;
    uint32_t rows, columns, span, each, entries;
} arguments;

int64_t entry_point(const arguments *args, environment *env)
{
    uint32_t columns = args->columns, span = args->span, pieces = divide_up(columns, span), each = args->each;
    FOR_MY_ITEMS(item, args->rows * pieces, env) {
        uint32_t number = item / pieces, begin = item % pieces * span;
        int32_t given = ((const int32_t *)args->indices.data)[number / each];
        uint32_t index = given < 0 ? given + args->entries : given;
        assert(index < args->entries && "take: an index is out of range");
        copy_row(part_of(row_of(&args->out, number, columns), begin, span),
                 part_of(row_of(&args->table, index * each + number % each, columns), begin, span));
    }
    return 0;
}
