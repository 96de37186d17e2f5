/* Preloaded into the cluster's JVMs to turn "listen everywhere" into "listen on loopback".
 * Hadoop has no setting for the address of its shuffle service or of an application master,
 * and this cluster runs anyone's code without asking who they are. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <netinet/in.h>

int bind(int fd, const struct sockaddr *address, socklen_t length) {
    int (*next)(int, const struct sockaddr *, socklen_t) = dlsym(RTLD_NEXT, "bind");
    /* The JVMs run with java.net.preferIPv4Stack, so no other family needs this. */
    if (address->sa_family != AF_INET) return next(fd, address, length);
    struct sockaddr_in local = *(const struct sockaddr_in *)address;
    if (local.sin_addr.s_addr == htonl(INADDR_ANY)) local.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    return next(fd, (const struct sockaddr *)&local, sizeof local);
}
