// Sends the first bridge a bulk transfer that nothing announced, and ignores the result. With an argument it then crashes.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <signal.h>
#include <stddef.h>

#define LIBUSB(name, ...) ((int (*)(__VA_ARGS__))dlsym(RTLD_DEFAULT, "libusb_" #name))

int main(int count, char **arguments) {
    void **devices, *handle;
    char bytes[4] = {0};
    LIBUSB(get_device_list, void *, void ***)(NULL, &devices);
    LIBUSB(open, void *, void **)(devices[0], &handle);
    LIBUSB(bulk_transfer, void *, int, char *, int, int *, unsigned)(handle, 0x02, bytes, sizeof bytes, NULL, 1000);
    return count > 1 ? raise(SIGKILL) : 0;
}
