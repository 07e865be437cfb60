/* Each part of the library in turn. */
#include "scenarios.h"

/* The order of the values matters to it. */
static uint32_t mix(uint32_t hash, uint32_t value) { return hash * 31 + value; }
static void report(const Arguments &args, uint32_t value) { atomic_store_global_32(args.out + me(), value); }

SCENARIO(buffer)
{
    struct alignas(64) Part {
        uint32_t value;
    };
    Group producers = args.group(0), consumers = args.group(3);
    uint32_t pushes = args.p[7], pops = args.p[8], hash = 0;
    CircularBuffer<Part[3]> queue(chip, args.p[6], producers, consumers);
    chip.start();
    for (uint32_t i = 0; producers.has_me() && i < pushes; i++) {
        queue.reserve()[producers.my_index()].value = 10 * i + producers.my_index() + 1;
        queue.push();
    }
    for (uint32_t i = 0; consumers.has_me() && i < pops; i++) {
        const Part *parts = queue.wait();
        for (uint32_t part = 0; part < producers.size; part++)
            hash = mix(hash, parts[part].value);
        queue.pop();
    }
    report(args, hash);
}

/* DRAM, to the first shire, to the scratchpads of all, to the last shire, to DRAM. */
SCENARIO(tiles)
{
    uint32_t count = args.p[0];
    Rank last = hart_count() - 1;
    Tiles spread(chip, count, Layout(args.p[1]));
    CircularBuffer<Tile> first_queue(chip, 2, 1, 2), last_queue(chip, 2, last, last - 1);
    Semaphore written(chip);
    chip.start();
    Matrix in(args.in, 16 * count), out((float *)args.out, 16 * count);
    for (uint32_t i = 0; i < count; i++) {
        if (me() == 1) {
            read_tile(in.tile(0, i), first_queue.reserve());
            first_queue.push();
        } else if (me() == 2) {
            write_tile(first_queue.wait(), spread[i]);
            first_queue.pop();
            written.post(last);
            et_printf("%u", spread.shire_of(i));
        } else if (me() == last) {
            written.wait();
            read_tile(spread[i], last_queue.reserve());
            last_queue.push();
        } else if (me() == last - 1) {
            write_tile(last_queue.wait(), out.tile(0, i));
            last_queue.pop();
        }
    }
}

SCENARIO(semaphore)
{
    Semaphore done(chip);
    chip.start();
    Group waiters = args.group(0);
    done.post(waiters);
    if (waiters.has_me()) {
        done.wait(args.p[3]);
        done.wait(args.p[4]);
        report(args, 1);
    }
}

/* The first of each row emits to the whole row, round after round. */
SCENARIO(port)
{
    Grid threads{all_harts(), args.p[0]};
    Port<uint32_t> values(chip);
    chip.start();
    uint32_t hash = 0;
    for (uint32_t round = 0; round < args.p[1]; round++) {
        if (threads.my_column() == 0)
            values.emit(me() + round, threads.row(threads.my_row()));
        hash = mix(hash, values.wait());
    }
    report(args, hash);
}

struct Text {
    uint32_t hash, scale;
};

static void join(Text &left, const Text &right) { left = {left.hash * right.scale + right.hash, left.scale * right.scale}; }

SCENARIO(reduce)
{
    Group group = args.group(0);
    Reduction<Text> texts(chip, group, Via(args.p[3]));
    chip.start();
    for (uint32_t round = 0; group.has_me() && round < 3; round++)
        if (Text text{me() + round, 31}; texts.reduce(text, join))
            args.out[round] = text.hash;
}

SCENARIO(scan)
{
    Group group = args.group(0);
    Scan<Text> texts(chip, group);
    chip.start();
    for (uint32_t round = 0; group.has_me() && round < 3; round++) {
        Text text{me() + round, 31}, before = texts.scan(text, {0, 1}, join);
        et_assert(text.hash == mix(before.hash, me() + round));
        report(args, before.hash);
    }
}

SCENARIO(multicast)
{
    Group group = args.group(0);
    Port<uint32_t> values(chip, 2);
    chip.start();
    for (uint32_t round = 0, hash = 0; round < 3; round++) {
        if (me() == 70)
            values.emit(round + 1, group, 1);
        if (group.has_me())
            values.wait_at(1, [&](uint32_t value) { report(args, hash = mix(hash, value)); });
    }
}

SCENARIO(broadcast)
{
    Group group = args.group(0);
    Broadcast<uint32_t> values(chip, group);
    chip.start();
    for (uint32_t round = 0, hash = 0; group.has_me() && round < 3; round++) {
        uint32_t value = me() + round;
        values.broadcast(value);
        report(args, hash = mix(hash, value));
    }
}

/* Each column is a group, so all of them have members in every shire. */
SCENARIO(all_reduce)
{
    Grid threads{all_harts(), args.p[0]};
    AllReduce<Text> texts(chip, threads.column(threads.my_column()));
    chip.start();
    for (uint32_t round = 0; round < 2; round++) {
        Text text{me() + round, 31};
        texts.all_reduce(text, join);
        report(args, text.hash);
    }
}

SCENARIO(inbox)
{
    Group senders = args.group(0);
    Inbox<uint32_t> mail(chip, args.p[3]);
    chip.start();
    for (uint32_t i = 0; senders.has_me() && i < args.p[4]; i++)
        mail.emit(100 * me() + i, 0);
    for (uint32_t i = 0; me() == 0 && i < args.p[5]; i++)
        args.out[i] = mail.wait();
}

/* All threads crowd on a few homes, which also send to each other. */
static Thread tour(uint32_t index, Home<uint32_t> visits, Home<float> sums, Group pool, uint32_t homes)
{
    uint32_t trail[3], *volatile end = trail;
    for (uint32_t hop = 0; hop < 3; hop++) {
        uint32_t item = (index + hop) % homes * 63;
        co_await at(visits, item);
        visits[item]++;
        *end = me();
        end = end + 1;
        co_await (emit(sums, (item + 63) % (63 * homes)) += 0.5f);
    }
    co_await at(pool);
    et_assert(pool.has_me());
    for (uint32_t hop = 0; hop < 3; hop++)
        et_assert(trail[hop] == visits.place_of((index + hop) % homes * 63));
}

SCENARIO(threads)
{
    Home<uint32_t> visits(chip, hart_count(), Layout::interleaved);
    Home<float> sums(chip, hart_count(), Layout::sharded);
    Threads runner(chip, {.state_bytes = args.p[2], .in_flight = args.p[3], .inbox = args.p[4]});
    chip.start();
    for (uint32_t run = 0; run < 2; run++)
        runner.run(args.p[0], [&](uint32_t i) { return tour(i, visits, sums, Group(70, 3, 2), args.p[1]); });
    visits.save(args.out);
    sums.save((float *)args.out + hart_count());
}

SCENARIO(misuse)
{
    Home<uint32_t> home(chip, 10, Layout::interleaved);
    Copies<float> copies(chip, 10, 1, args.in);
    CircularBuffer<uint32_t> queue(chip, 1, 0, 1);
    Port<uint32_t> values(chip);
    if (args.p[0] == 0 || (args.p[0] == 1 && my_shire() == 1))
        Tiles more(chip, args.p[0] ? 1 : 10000, Layout::sharded);
    if (args.p[0] == 10)
        values.emit(1, me());
    chip.start();
    switch (me() == 0 ? args.p[0] : 0) {
    case 2: Semaphore{chip}; break;
    case 3: home[1] = 1; break;
    case 4: home[10] = 1; break;
    case 5: report(args, copies[1]); break;
    case 6: queue.wait(); break;
    case 7: queue.push(); break;
    case 8: values.emit(1, hart_count()); break;
    case 9: values.emit(1, 1, 1); break;
    }
}

/* Each hart but the ends consumes from one buffer, and produces into the next. */
SCENARIO(chain)
{
    Group links = args.group(0);
    uint32_t index = links.my_index(), hash = 0;
    CircularBuffer<uint32_t> out(chip, 2, me(), me() + links.stride, Per(args.p[3]));
    auto in = out.between(me() - links.stride, me());
    chip.start();
    for (uint32_t i = 0; links.has_me() && i < 7; i++) {
        uint32_t value = i;
        if (index)
            value = in.wait(), in.pop();
        if (index + 1 < links.size)
            out.reserve() = value + 100, out.push();
        report(args, hash = mix(hash, value));
    }
}

static Thread visit_pool(Home<uint32_t> visits, Group pool)
{
    co_await at(visits, 0);
    co_await at(pool);
    visits[me()]++;
}

SCENARIO(pool)
{
    Home<uint32_t> visits(chip, hart_count(), Layout::interleaved);
    Threads runner(chip);
    chip.start();
    runner.run(args.p[3], [&](uint32_t) { return visit_pool(visits, args.group(0)); });
    visits.save(args.out);
}

ENTRY_POINT(buffer, tiles, semaphore, port, reduce, scan, multicast, broadcast, all_reduce, inbox, threads, misuse, chain, pool)
