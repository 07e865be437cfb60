// Stands in for /dev/etN_ops and /dev/etN_mgmt inside a program that `etdist exec` runs.
//
// An open node is a socket to server.py, on which the card's responses arrive, so poll and close
// need no hook. Every other call is forwarded as a request that brings its own pipe for the
// answer. So nothing here must outlive a call, and threads, fork, exec and dup all work.
#define _GNU_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

typedef char Name[16];

struct Request {
  enum : uint64_t { IOCTL, MAP, UNMAP, KERNEL_FILE } kind;
  uint64_t subject, size, process;
  Name node;
};

// A command to push, or room for a response.
struct Message {
  void *data;
  uint16_t size, queue;
  uint8_t flags;
};

struct TraceBuffer {
  uint8_t kind;
  void *data;
};

// The server's promise to accept so many more pushes, if they keep within these bounds.
struct Permit {
  uint64_t pushes, lowest, highest;
  uint32_t largest_node;
  uint16_t queue, longest;
};

struct __attribute__((packed)) Command {
  uint16_t size, rest[3];
  struct __attribute__((packed)) { uint64_t host, others[2]; uint32_t size, rest; } nodes[];
};

#define IS_DMA 1
#define IOCTL_TYPE 0xE7
#define PUSH _IOW(IOCTL_TYPE, 6, struct Message)
#define POP _IOWR(IOCTL_TYPE, 7, struct Message)
#define EXTRACT_TRACE _IOWR(IOCTL_TYPE, 12, struct TraceBuffer)
#define LONGEST_ANSWER 1024
#define POLL_GAP_NS 1000000
#define POLL_SLEEP_MS 4
#define NOTHING ((struct iovec){0})

#define NEXT(name) ({ static void *next; next ? next : (next = dlsym(RTLD_NEXT, #name)); })

static int fail(int error) {
  errno = error;
  return -1;
}

// Another library's constructor may come first, and the program may clear its environment later.
__attribute__((constructor)) static const char *folder(void) {
  static char kept[64];
  const char *given = kept[0] ? NULL : getenv("ETDIST_CARDS");
  return given ? strncpy(kept, given, sizeof kept - 1) : kept;
}

static struct sockaddr_un socket_named(const char *name) {
  struct sockaddr_un address = {AF_UNIX};
  strncat(strcat(strcpy(address.sun_path, folder()), "/"), name, sizeof(Name) - 1);
  return address;
}

// Says whether the descriptor is a node, and gives its name.
static int is_node(int fd, Name name) {
  struct sockaddr_un peer = {0}, prefix = socket_named("");
  socklen_t size = sizeof peer - 1;
  int error = errno, length = strlen(prefix.sun_path);
  getpeername(fd, (struct sockaddr *)&peer, &size);
  errno = error;
  memcpy(name, peer.sun_path + length, sizeof(Name));
  return *folder() && peer.sun_family == AF_UNIX && !memcmp(peer.sun_path, prefix.sun_path, length);
}

// Gives the pipe for the answer. The kernel reads the parts, so a bad pointer gives EFAULT.
static int send_request(struct Request request, int file, struct iovec first, struct iovec second) {
  int answer[2];
  if (pipe2(answer, O_CLOEXEC)) return -1;
  request.process = getpid();
  struct sockaddr_un server = socket_named("requests");
  int files[] = {answer[1], file}, files_size = sizeof(int) * (1 + (file >= 0));
  _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof files)] = {0};
  struct iovec parts[] = {{&request, sizeof request}, first, second};
  struct msghdr message = {&server, sizeof server, parts, 3, control, CMSG_SPACE(files_size)};
  *CMSG_FIRSTHDR(&message) = (struct cmsghdr){CMSG_LEN(files_size), SOL_SOCKET, SCM_RIGHTS};
  memcpy(CMSG_DATA(CMSG_FIRSTHDR(&message)), files, files_size);

  int sender = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
  long done = TEMP_FAILURE_RETRY(sendmsg(sender, &message, MSG_NOSIGNAL));
  int error = errno;
  close(sender);
  close(answer[1]);
  if (done >= 0) return answer[0];
  close(answer[0]);
  return fail(error == EFAULT ? EFAULT : ENODEV);
}

static long take_answer(int answer, struct iovec out) {
  if (answer < 0) return -1;
  int64_t result = -ENODEV;
  struct iovec targets[] = {{&result, sizeof result}, out};
  if (TEMP_FAILURE_RETRY(readv(answer, targets, 2)) < 0) result = -errno;
  close(answer);
  return result < 0 ? fail(-result) : result;
}

static long ask(struct Request request, int file) {
  return take_answer(send_request(request, file, NOTHING, NOTHING), NOTHING);
}

// Opening a node, or unmapping a buffer, begins a new era and so ends every permit.
static _Atomic uint64_t era;

// It leaves errno alone.
static void tell(struct Request request, int file) {
  int error = errno;
  ask(request, file);
  errno = error;
}

// Paths

static const char *node_named(const char *path) {
  int end = 0;
  if (!path || strncmp(path, "/dev/et", 7) || !*folder()) return NULL;
  sscanf(path, "/dev/et%*u_%n", &end);
  return end && (!strcmp(path + end, "ops") || !strcmp(path + end, "mgmt")) ? path + 5 : NULL;
}

// The folder has a copy of /dev that lists the simulated cards.
#define LISTED(path) listed(path, (char[128]){0})
static const char *listed(const char *path, char other[128]) {
  int is_dev = path && (!strcmp(path, "/dev") || !strcmp(path, "/dev/")) && *folder();
  if (is_dev || node_named(path)) snprintf(other, 128, "%s%s", folder(), path);
  return *other ? other : path;
}

// The server's first message is 0, or why the node cannot be opened.
static int open_node(const char *name, int flags) {
  struct sockaddr_un address = socket_named(name);
  int fd = socket(AF_UNIX, SOCK_SEQPACKET | (flags & O_CLOEXEC), 0), error = ENODEV;
  if (fd < 0) return -1;
  era++;
  if (TEMP_FAILURE_RETRY(connect(fd, (struct sockaddr *)&address, sizeof address))) error = errno;
  else TEMP_FAILURE_RETRY(recv(fd, &error, sizeof error, 0));
  if (!error) return fd;
  close(fd);
  return fail(error);
}

// The card sees no ELF, so the files that the program reads are where kernels get their names.
static int noticed(int fd) {
  Elf64_Ehdr head = {0};
  int error = errno;
  // Reading a device or a file of /proc may have effects. Those have no size.
  struct stat status;
  if (fd >= 0 && *folder() && !syscall(SYS_fstat, fd, &status) && status.st_size > sizeof head)
    pread(fd, &head, sizeof head, 0);
  if (!memcmp(head.e_ident, ELFMAG, SELFMAG) && head.e_machine == EM_RISCV)
    tell((struct Request){KERNEL_FILE}, fd);
  errno = error;
  return fd;
}

#define MODE_AFTER(flags) ({ va_list rest; va_start(rest, flags); \
                             int mode = va_arg(rest, int); va_end(rest); mode; })
#define OPENS(name, parameters, ...)                                          \
  int name parameters {                                                       \
    if (node_named(path)) return open_node(node_named(path), flags);          \
    return noticed(((int(*) parameters)NEXT(name))(__VA_ARGS__));             \
  }
// The label spares us the types of the C library's own declaration.
#define PASSES(type, name, parameters, ...)   \
  type hook_##name parameters __asm__(#name); \
  type hook_##name parameters { return ((type(*) parameters)NEXT(name))(__VA_ARGS__); }

// Each of these has a twin for large files.
#define PATH_HOOKS(bits)                                                                         \
  OPENS(open##bits, (const char *path, int flags, ...), LISTED(path), flags, MODE_AFTER(flags))  \
  OPENS(openat##bits, (int at, const char *path, int flags, ...), at, LISTED(path), flags,       \
        MODE_AFTER(flags))                                                                       \
  OPENS(__open##bits##_2, (const char *path, int flags), LISTED(path), flags)                    \
  OPENS(__openat##bits##_2, (int at, const char *path, int flags), at, LISTED(path), flags)      \
  FILE *fopen##bits(const char *path, const char *mode) {                                        \
    if (node_named(path)) {                                                                      \
      int fd = open_node(node_named(path), 0);                                                   \
      return fd < 0 ? NULL : fdopen(fd, mode);                                                   \
    }                                                                                            \
    FILE *file = ((FILE * (*)(const char *, const char *)) NEXT(fopen##bits))(path, mode);       \
    if (file) noticed(fileno(file));                                                             \
    return file;                                                                                 \
  }                                                                                              \
  PASSES(int, stat##bits, (const char *path, void *out), LISTED(path), out)                      \
  PASSES(int, lstat##bits, (const char *path, void *out), LISTED(path), out)                     \
  PASSES(int, __xstat##bits, (int abi, const char *path, void *out), abi, LISTED(path), out)     \
  PASSES(int, fstatat##bits, (int at, const char *path, void *out, int flags), at, LISTED(path), \
         out, flags)

PATH_HOOKS()
PATH_HOOKS(64)
PASSES(DIR *, opendir, (const char *path), LISTED(path))
PASSES(int, access, (const char *path, int mode), LISTED(path), mode)
PASSES(int, faccessat, (int at, const char *path, int mode, int flags), at, LISTED(path), mode,
       flags)
PASSES(int, statx, (int at, const char *path, int flags, unsigned mask, void *out), at,
       LISTED(path), flags, mask, out)

// Ioctls

static int64_t now_ns(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1000000000 + now.tv_nsec;
}

// A thread that polls in vain again and again sleeps here until a response comes, for a few
// milliseconds at most. Otherwise it would take a core from the simulator.
static int pop(int fd, struct Message *room) {
  static __thread int64_t missed_at;
  if (!room->data || !room->size || room->queue) return fail(EINVAL);
  if (now_ns() - missed_at < POLL_GAP_NS) poll(&(struct pollfd){fd, POLLIN}, 1, POLL_SLEEP_MS);
  long size = recv(fd, NULL, 0, MSG_DONTWAIT | MSG_PEEK | MSG_TRUNC);
  missed_at = size < 0 ? now_ns() : 0;
  if (size > room->size) return fail(EINVAL);
  if (size > 0) size = recv(fd, room->data, room->size, MSG_DONTWAIT);
  return size ? size : fail(ENODEV);
}

static int is_within(const struct Permit *permit, const struct Message *pushed) {
  const struct Command *command = pushed->data;
  if (!permit->pushes || pushed->queue != permit->queue || pushed->flags & ~IS_DMA) return 0;
  if (!command || pushed->size < sizeof *command || pushed->size > permit->longest) return 0;
  size_t count = pushed->flags ? (pushed->size - sizeof *command) / sizeof *command->nodes : 0;
  for (size_t n = 0; n < count; n++) {
    uint64_t host = command->nodes[n].host, size = command->nodes[n].size;
    if (!size || size > permit->largest_node || host < permit->lowest) return 0;
    if (host > permit->highest || size > permit->highest - host) return 0;
  }
  return command->size == pushed->size && (count || !pushed->flags);
}

// The vendor's runtime pushes under a lock on which its other threads spin. So a push that the
// server has already promised to accept does not wait for the answer.
static int push(struct Request request, struct Message *pushed) {
  static __thread struct Permit permit;
  static __thread struct Holder { uint64_t era, process; Name node; } holder;
  struct Holder now = {era, getpid()};
  memcpy(now.node, request.node, sizeof(Name));
  struct iovec command = {pushed->data, pushed->data ? pushed->size : 0};
  int answer = send_request(request, -1, (struct iovec){pushed, sizeof *pushed}, command);
  if (answer >= 0 && !memcmp(&holder, &now, sizeof now) && is_within(&permit, pushed)) {
    permit.pushes--;
    close(answer);
    return pushed->size;
  }
  holder = now, permit.pushes = 0;
  return take_answer(answer, (struct iovec){&permit, sizeof permit});
}

int ioctl(int fd, unsigned long number, ...) {
  va_list rest;
  va_start(rest, number);
  void *argument = va_arg(rest, void *);
  va_end(rest);
  uint32_t code = number;
  struct Request request = {IOCTL, code};
  if (_IOC_TYPE(code) != IOCTL_TYPE || !is_node(fd, request.node))
    return syscall(SYS_ioctl, fd, number, argument);
  if (!argument && _IOC_SIZE(code)) return fail(EFAULT);
  if (code == POP) return pop(fd, argument);
  if (code == PUSH) return push(request, argument);

  struct iovec whole = {argument, _IOC_SIZE(code)};
  struct iovec in = _IOC_DIR(code) & _IOC_WRITE ? whole : NOTHING;
  struct iovec out = _IOC_DIR(code) & _IOC_READ ? whole : NOTHING;
  if (code == EXTRACT_TRACE)
    out = (struct iovec){((struct TraceBuffer *)argument)->data, LONGEST_ANSWER};
  return take_answer(send_request(request, -1, in, NOTHING), out);
}

// DMA buffers. Allocators call these hooks, so they must not call dlsym, which allocates.

static _Atomic uintptr_t lowest_buffer = UINTPTR_MAX, highest_end;

void *mmap(void *hint, size_t size, int protection, int flags, int fd, off_t offset) {
  struct Request request = {MAP};
  if (flags & MAP_ANONYMOUS || !is_node(fd, request.node))
    return (void *)syscall(SYS_mmap, hint, size, protection, flags, fd, offset);
  if (offset || !size) return (void *)(intptr_t)fail(EINVAL);
  int memory = syscall(SYS_memfd_create, "etdist-dma", MFD_CLOEXEC);
  if (memory < 0) return MAP_FAILED;
  size = size + getpagesize() - 1 & -getpagesize();
  flags = flags & ~MAP_TYPE | MAP_SHARED;
  intptr_t start = ftruncate(memory, size);
  if (!start) start = syscall(SYS_mmap, hint, size, protection, flags, memory, offset);
  request.subject = start, request.size = size;
  int is_mapped = start != -1 && ask(request, memory) >= 0;
  int error = errno;
  close(memory);
  if (!is_mapped) {
    if (start != -1) syscall(SYS_munmap, start, size);
    return (void *)(intptr_t)fail(error);
  }
  for (uintptr_t old = lowest_buffer; start < old;)
    if (atomic_compare_exchange_weak(&lowest_buffer, &old, start)) break;
  for (uintptr_t old = highest_end; start + size > old;)
    if (atomic_compare_exchange_weak(&highest_end, &old, start + size)) break;
  return (void *)start;
}

void *mmap64(void *, size_t, int, int, int, off64_t) __attribute__((alias("mmap")));

int munmap(void *start, size_t size) {
  if ((uintptr_t)start < highest_end && (uintptr_t)start + size > lowest_buffer) {
    era++;
    tell((struct Request){UNMAP, (uintptr_t)start, size}, -1);
  }
  return syscall(SYS_munmap, start, size);
}
