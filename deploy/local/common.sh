# Shared by up and down.

die() {
    echo "$(basename "$0"): $*" >&2
    exit 1
}

# Prints the service's process id if it is running. A pid file can outlive its process, so the
# process must also name this folder in its command line.
running() {
    local pid
    pid=$(cat "$dir/$1.pid" 2>/dev/null) || return 1
    ps -ww -o args= -p "$pid" 2>/dev/null | grep -qF -- "$dir/$1" && echo "$pid"
}

# Homebrew keeps its JDK off the PATH.
find_java() {
    if command -v brew >/dev/null && [ -x "$(brew --prefix)/opt/openjdk/bin/java" ]; then
        PATH=$(brew --prefix)/opt/openjdk/bin:$PATH
    fi
}
