/* Bugs that kernel writers really hit. */
#include "chip.h"

KERNEL(bands)
{
    unsigned stride = bug ? 1056 : 1088;
    volatile uint8_t *image = (volatile uint8_t *)args->data, *row = image + hart * stride;
    if (hart < 8) {
        for (unsigned x = 0; x < 1056; x += 32)
            row[x] = hart + 1;
        for (unsigned x = 0; x < 1056; x += 32)
            evict(L2, row + x);
    }
    shire_barrier();
    for (unsigned y = 0; hart == 0 && y < 8; y++) {
        expect(image[y * stride], y + 1);
        expect(image[y * stride + 1024], y + 1);
    }
}

KERNEL(word_each)
{
    word *out = DATA(0);
    unsigned spacing = bug ? 1 : 16;
    out[hart * spacing] = hart + 1;
    evict(L3, &out[hart * spacing]);
    chip_barrier();
    evict(L3, &out[hart * spacing]);
    expect(out[hart * spacing], hart + 1);
}

KERNEL(ring)
{
    enum { WRITER_KEEPS = 1, READER_KEEPS = 2 };
    word *head = FLAG(0), *tail = FLAG(1);
    for (uint32_t n = 0; hart == 0 && n < 6; n++) {
        while (n - *tail == 2)
            evict(L2, tail);
        *DATA(n % 2) = 100 + n;
        evict(L2, DATA(n % 2));
        *head = n + 1;
        fence();
        if (!(bug & WRITER_KEEPS))
            evict(L2, head);
    }
    for (uint32_t n = 0; hart == 1 && n < 6; n++) {
        while (*head == n)
            if (bug & READER_KEEPS)
                fence();
            else
                evict(L2, head);
        evict(L2, DATA(n % 2));
        expect(*DATA(n % 2), 100 + n);
        *tail = n + 1;
        evict(L2, tail);
    }
}

KERNEL(tile_in_l2scp)
{
    word *tile = L2SCP(0)->words;
    for (uint32_t round = 1; round <= 3; round++) {
        if (hart == 1) {
            *tile = round;
            fence();
            start_flush(L2, tile, 1);
            wait(CACHE_OPS);
        }
        shire_barrier();
        if (hart == 0) {
            if (!bug)
                evict(L2, tile);
            expect(*tile, round);
        }
        shire_barrier();
    }
}

KERNEL(two_phases)
{
    enum { WRITER_STOPS = 1, READER_STOPS = 2 };
    word *own = DATA(hart), *other = DATA(hart ^ FAR);
    expect(*other, 0);
    chip_barrier();
    *own = hart + 1;
    evict(bug == WRITER_STOPS ? L2 : L3, own);
    chip_barrier();
    evict(bug == READER_STOPS ? L2 : L3, other);
    expect(*other, (hart ^ FAR) + 1);
}

KERNEL(store_then_tensor_load)
{
    enum { NO_FLUSH = 1, NO_WAIT = 2 };
    if (hart)
        return;
    *DATA(0) = 7;
    fence();
    if (bug != NO_FLUSH)
        start_flush(L2, DATA(0), 1);
    if (bug != NO_WAIT)
        wait(CACHE_OPS);
    tensor_load(0, DATA(0), 64, 1);
    wait(LOAD);
    store_scratchpad(0, DATA(1));
    wait(STORE);
    expect(*DATA(1), 7);
}

KERNEL(publish)
{
    enum { NO_FENCE = 1, NO_WAIT = 2 };
    if (hart == 0) {
        *DATA(0) = 7;
        if (bug != NO_FENCE)
            fence();
        start_flush(L3, DATA(0), 1);
        if (bug != NO_WAIT)
            wait(CACHE_OPS);
        atomic(SWAP_G, FLAG(0), 1);
    } else if (hart == FAR) {
        while (!atomic(OR_G, FLAG(0), 0))
            ;
        expect(*DATA(0), 7);
    }
}

KERNEL(pair_barrier)
{
    if (hart < 2) {
        if (join(bug ? 0 : 2, 2)) {
            give_credit(0, 1);
            give_credit(1, 1);
        }
        take_credit(1);
    }
    shire_barrier();
    expect(0, 0);
}

KERNEL(counts_too_many_shires)
{
    barrier_of(args, bug ? 32 : SHIRES);
    expect(0, 0);
}

KERNEL(spins_for_too_many_shires)
{
    if (hart % 64)
        return;
    atomic(ADD_G, FLAG(0), 1);
    while (atomic(OR_G, FLAG(0), 0) < (bug ? 32 : SHIRES))
        ;
    expect(0, 0);
}

KERNEL(two_partners)
{
    for (unsigned partner = 1; partner <= 2; partner++) {
        if (hart == 0) {
            set_f0(partner);
            send(partner);
            wait(TRANSFER);
        } else if (hart == 2 * partner) {
            receive(0);
            wait(TRANSFER);
            expect(get_f0(), partner);
        }
        if (!bug)
            shire_barrier();
    }
}

KERNEL(unaligned_tile)
{
    enum { ADDRESS = 1, STRIDE = 2 };
    word *tile = DATA(0) + (bug == ADDRESS ? 8 : 0);
    unsigned stride = bug == STRIDE ? 96 : 128;
    if (hart)
        return;
    tile[stride / 4] = 7;
    evict(L2, &tile[stride / 4]);
    tensor_load(0, tile, stride, 2);
    wait(LOAD);
    store_scratchpad(1, DATA(8));
    wait(STORE);
    expect(*DATA(8), 7);
}

KERNEL(traps)
{
    if (hart)
        return;
    if (bug == 1)
        __asm__ volatile("fdiv.s f0, f1, f2" ::: "f0");
    if (bug == 2)
        __asm__ volatile("fsqrt.s f0, f1" ::: "f0");
    if (bug == 3)
        __asm__ volatile("fcvt.s.lu f0, a0" ::: "f0");
    if (bug == 4)
        __asm__ volatile(".insn s 0x27, 3, f0, -8(sp)"); /* fsd */
    expect(0, 0);
}

KERNEL(output_over_code)
{
    word *out = bug ? (word *)((uint64_t)output_over_code + 3 & -4) : DATA(0);
    if (hart == 0) {
        *out = 7;
        expect(*out, 7);
    }
}

KERNEL(multiply_a_tile)
{
    enum { NO_LOAD_WAIT = 1, NO_FMA_WAIT = 2, TWO = 0x40000000, FOUR = 0x40800000 };
    if (hart)
        return;
    *DATA(0) = TWO;
    evict(L2, DATA(0));
    tensor_load(0, DATA(0), 64, 1);
    if (bug != NO_LOAD_WAIT)
        wait(LOAD);
    square_first_word();
    if (bug != NO_FMA_WAIT)
        wait(FMA);
    tensor_load(0, DATA(1), 64, 1);
    wait(LOAD);
    wait(FMA);
    expect(get_f0(), FOUR);
}
