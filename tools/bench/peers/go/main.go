// The workloads in Go: `go WORKLOAD [N [K]]`. GOMAXPROCS follows the CPUs that it may use.
package main

import (
	"fmt"
	"os"
	"strconv"
	"sync"
	"syscall"
	"time"
)

var n, k = 1, 1

var workloads = map[string]func(){
	"switch": timed(switches), "yield": timed(yields), "spawn": timed(spawn), "join": timed(join),
	"uneven": timed(uneven), "skynet": skynet, "timers": timers, "memory": memory,
	"chan": timed(func() { pingPong(false) }), "chan_pinned": timed(func() { pingPong(true) }),
	"deadline": timed(deadline), "mpmc": timed(mpmc), "items": timed(items), "select": timed(selects),
	"mutex": timed(mutex), "rwlock": timed(rwlock), "cond": timed(cond),
	"one_spawner": oneSpawner,
	"http":        serve(http), "http_deadline": serve(httpWithDeadline), "echo": serve(echo), "udp": udp,
}

func report(metric string, value float64) { fmt.Printf("%s %.4f\n", metric, value) }

func check(ok bool) {
	if !ok {
		panic("check failed")
	}
}

// tellPerf sends a command to `perf stat --control`, if PERF_CONTROL names its fd.
func tellPerf(command string) {
	if fd, err := strconv.Atoi(os.Getenv("PERF_CONTROL")); err == nil {
		syscall.Write(fd, []byte(command))
		size, _ := syscall.Read(fd, make([]byte, 16))
		check(size > 0)
	}
}

func timed(f func()) func() {
	return func() {
		tellPerf("enable\n")
		start := time.Now()
		f()
		elapsed := time.Since(start)
		tellPerf("disable\n")
		report("time", float64(elapsed)/float64(n))
	}
}

// group runs f(0) to f(count-1) as goroutines and waits for them all.
func group(count int, f func(int)) {
	var wg sync.WaitGroup
	wg.Add(count)
	for i := range count {
		go func() { f(i); wg.Done() }()
	}
	wg.Wait()
}

func sumBelow(count int) int { return count * (count - 1) / 2 }

func main() {
	if len(os.Args) > 2 {
		n, _ = strconv.Atoi(os.Args[2])
	}
	if len(os.Args) > 3 {
		k, _ = strconv.Atoi(os.Args[3])
	}
	if len(os.Args) < 2 || workloads[os.Args[1]] == nil || n < 1 || k < 1 {
		fmt.Fprintln(os.Stderr, "usage: go WORKLOAD [N [K]]")
		os.Exit(2)
	}
	workloads[os.Args[1]]()
}
