/* A stand-in for libkhepera. Its motor controller is the emulator on the terminal STAND_IN_TTY. */

#include <ctype.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <termios.h>
#include <time.h>
#include <unistd.h>

#include "khepera.h"

struct stand_in {
    int line, mode, left, right, values[12];
    FILE *replies;
};
static knet_dev_t the_robot;
static int initialised;

static int ask(knet_dev_t *robot, const char *format, ...) {
    char reply[128];
    va_list arguments;
    if (lockf(robot->line, F_LOCK, 0)) return -1; /* as the kernel locks the real bus */
    va_start(arguments, format);
    vdprintf(robot->line, format, arguments);
    va_end(arguments);
    /* A process that was killed may have left its reply behind. */
    char *line;
    clearerr(robot->replies);
    do line = fgets(reply, sizeof reply, robot->replies);
    while (line && reply[0] != '$' && reply[0] != tolower(format[0]));
    if (lockf(robot->line, F_ULOCK, 0) || !line || reply[0] == '$') return -1;
    char *next = reply + 1;
    for (int i = 0; i < 12 && *next == ','; i++) robot->values[i] = strtol(next + 1, &next, 10);
    return 0;
}

static int words(knet_dev_t *robot, const char *request, int count, char *bytes) {
    int result = ask(robot, request);
    for (int i = 0; i < 2 * count; i++) bytes[i] = robot->values[i / 2] >> 8 * (i % 2);
    return result;
}

static int pair(knet_dev_t *robot, const char *request, int *left, int *right) {
    int result = ask(robot, request);
    *left = robot->values[0], *right = robot->values[1];
    return result;
}

/* Speeds have no effect outside the speed mode. */
static int apply(knet_dev_t *robot) {
    if (robot->mode == kh4RegSpeed) return ask(robot, "D,%d,%d\n", robot->left, robot->right);
    return ask(robot, "M\n");
}

/* The linker puts this in clock_gettime's place, so that the server keeps the emulator's time. */
int __wrap_clock_gettime(clockid_t clock, struct timespec *now) {
    int result = ask(&the_robot, "@\n");
    now->tv_sec = the_robot.values[0], now->tv_nsec = 1000L * the_robot.values[1];
    return result;
}

int kh4_init(int argc, char *argv[]) { return initialised = 1, 0; }

knet_dev_t *knet_open(const char *name, int bus, int argc, char *argv[]) {
    if (!initialised || strcmp(name, "Khepera4:dsPic") || bus != KNET_BUS_I2C) return NULL;
    the_robot.line = open(getenv("STAND_IN_TTY"), O_RDWR | O_NOCTTY);
    /* A reply can be lost with a process that is killed. As on the real bus, the call then fails. */
    struct termios terminal;
    tcgetattr(the_robot.line, &terminal);
    terminal.c_cc[VMIN] = 0, terminal.c_cc[VTIME] = 50; /* tenths of a second */
    tcsetattr(the_robot.line, TCSANOW, &terminal);
    return (the_robot.replies = fdopen(the_robot.line, "r")) ? &the_robot : NULL;
}

int kh4_SetMode(int mode, knet_dev_t *robot) {
    return mode == robot->mode ? 0 : (robot->mode = mode, apply(robot));
}

int kh4_set_speed(int left, int right, knet_dev_t *robot) {
    robot->left = (short)left, robot->right = (short)right;
    return apply(robot);
}

int kh4_SetPositionMargin(int margin, knet_dev_t *robot) { return 0; }
int kh4_ConfigurePID(char p, char i, char d, knet_dev_t *robot) { return 0; }
int kh4_SetSpeedProfile(char step, char divider, char up, char down, int most, knet_dev_t *robot) {
    return ask(robot, "J,%d,%d,%d,%d,%d\n", step, divider, up, down, most);
}

int kh4_get_speed(int *left, int *right, knet_dev_t *robot) { return pair(robot, "E\n", left, right); }
int kh4_get_position(int *left, int *right, knet_dev_t *robot) { return pair(robot, "R\n", left, right); }
int kh4_ResetEncoders(knet_dev_t *robot) { return ask(robot, "I\n"); }
int kh4_proximity_ir(char *bytes, knet_dev_t *robot) { return words(robot, "N\n", 12, bytes); }
int kh4_ambiant_ir(char *bytes, knet_dev_t *robot) { return words(robot, "O\n", 12, bytes); }
int kh4_measure_us(char *bytes, knet_dev_t *robot) { return words(robot, "G\n", 5, bytes); }
int kh4_activate_us(char mask, knet_dev_t *robot) { return ask(robot, "U,%d\n", mask); }
int kh4_revision(char *bytes, knet_dev_t *robot) { return bytes[0] = 0x23, 0; }

int kh4_battery_status(char *bytes, knet_dev_t *robot) {
    int result = ask(robot, "V,5\n");
    memset(bytes, 0, 12);
    bytes[3] = robot->values[0], bytes[10] = 0xE8, bytes[11] = 0x02; /* 744 steps of 9.76 mV */
    return result;
}
