/* A job that is hard to end. It ignores SIGTERM, and keeps a dozen processes forking: half wait for short-lived
 * children, and half move to a new process and session again and again. All share one lock on the file `alive`.
 * Should it escape, each forks at most 300 times and is gone within a minute. */
#include <fcntl.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

int main(void) {
    time_t end = time(NULL) + 60;
    signal(SIGTERM, SIG_IGN);
    flock(open("alive", O_CREAT | O_WRONLY, 0600), LOCK_EX);

    int is_hopper = 0;
    for (int started = 0; started < 12; started++) {
        pid_t child = fork();
        if (child < 0) return 1;
        if (child == 0) {
            is_hopper = started % 2;
            break;
        }
        if (started == 11 && write(open("starts", O_CREAT | O_WRONLY | O_APPEND, 0600), "\n", 1) != 1) return 1;
    }
    for (int forks = 0; forks < 300; forks++) {
        pid_t child = fork();
        if (is_hopper ? child > 0 : child == 0) _exit(0);
        if (is_hopper) setsid();
        else wait(NULL);
        usleep(2000);
    }
    while (time(NULL) < end) sleep(1);
    return 0;
}
