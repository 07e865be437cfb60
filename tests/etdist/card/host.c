/* A host in C, with its kernel inside it, as ggml has. It waits with epoll, as the vendor's does. */
#include <assert.h>
#include <dirent.h>
#include <elf.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

__asm__(".section .rodata\n.balign 8\n.globl adder_elf\nadder_elf: .incbin \"" KERNEL "\"\n.text");
extern const char adder_elf[];

struct message { void *data; uint16_t size, queue; uint8_t flags; };
struct dram { uint64_t base, size, limits; };
enum { LAUNCH = 521, READ = 525, WRITE = 527, BARRIER = 1, ARGUMENTS = 32, ADD = 0, TRAP = 2 };

static int node, poller;
static char *buffer;

/* Gives the command's status. */
static uint32_t command(uint16_t id, uint16_t flags, const uint64_t *body, uint16_t words)
{
    uint16_t bytes[64] = {8 + 8 * words, 1, id, flags | BARRIER};
    memcpy(bytes + 4, body, 8 * words);
    struct message pushed = {bytes, bytes[0], 0, id != LAUNCH}, room = {bytes, sizeof bytes};
    assert(ioctl(node, _IOW(0xE7, 6, struct message), &pushed) == pushed.size);
    while (ioctl(node, _IOWR(0xE7, 7, struct message), &room) < 0)
        epoll_wait(poller, &(struct epoll_event){0}, 1, -1);
    assert(bytes[2] == id + 1);
    return bytes[16];
}

static void copy(uint16_t id, uint64_t address, uint64_t size)
{
    assert(!command(id, 0, (uint64_t[]){(uint64_t)buffer, 0, address, size}, 4));
}

int main(void)
{
    int cards = 0;
    DIR *dev = opendir("/dev");
    for (struct dirent *entry; (entry = readdir(dev));)
        cards += !strncmp(entry->d_name, "et", 2) && strstr(entry->d_name, "_ops");

    struct dram dram;
    node = open("/dev/et0_ops", O_RDWR | O_NONBLOCK), poller = epoll_create1(0);
    assert(!ioctl(node, _IOR(0xE7, 1, struct dram), &dram));
    assert(!epoll_ctl(poller, EPOLL_CTL_ADD, node, &(struct epoll_event){EPOLLIN | EPOLLET}));
    buffer = mmap(NULL, 1 << 20, PROT_READ | PROT_WRITE, MAP_SHARED, node, 0);

    /* The kernel does not land at its link address. */
    const Elf64_Ehdr *elf = (const void *)adder_elf;
    const Elf64_Phdr *parts = (const void *)(adder_elf + elf->e_phoff);
    uint64_t shift = 0x3000, words = dram.base + (1 << 20);
    for (int n = 0; n < elf->e_phnum; n++)
        if (parts[n].p_type == PT_LOAD && parts[n].p_filesz) {
            memcpy(buffer, adder_elf + parts[n].p_offset, parts[n].p_filesz);
            copy(WRITE, parts[n].p_vaddr + shift, parts[n].p_filesz);
        }

    uint64_t launch[] = {elf->e_entry + shift, words + 64, 0, 1, ADD, words, 21};
    uint32_t added = command(LAUNCH, ARGUMENTS, launch, 7) | command(LAUNCH, ARGUMENTS, launch, 7);
    copy(READ, words, 4);
    launch[4] = TRAP, launch[6] = 8;
    uint32_t trapped = command(LAUNCH, ARGUMENTS, launch, 7);
    printf("%d card, sum %u, statuses %u and %u\n", cards, *(uint32_t *)buffer, added, trapped);
    return 3;
}
