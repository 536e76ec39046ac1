package main

import (
	"iter"
	"math/rand/v2"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"
)

func switches() {
	next, _ := iter.Pull(func(yield func(int) bool) {
		for i := 0; yield(i); i++ {
		}
	})
	for i := range n {
		got, _ := next()
		check(got == i)
	}
}

func yields() {
	group(k, func(int) {
		for range n / k {
			runtime.Gosched()
		}
	})
}

func spawnBatches(count int) {
	var wg sync.WaitGroup
	task := func() { wg.Done() }
	for range count {
		wg.Add(k)
		for range k {
			go task()
		}
		wg.Wait()
	}
}

func spawn() { spawnBatches(n / k) }

func oneSpawner() {
	spawnBatches(n / k / 10) // to warm up
	timed(spawn)()
}

func join() {
	result := make(chan int, 1)
	for i := range n {
		go func() { result <- i }()
		check(<-result == i)
	}
}

func uneven() {
	results := make([]uint64, n)
	group(n, func(id int) {
		x, steps := uint64(id)+1, 500
		if id%100 == 0 {
			steps = 50000
		}
		for range steps {
			x ^= x << 13
			x ^= x >> 7
		}
		results[id] = x
	})
	check(!slices.Contains(results, 0))
}

func statusBytes(key string) float64 {
	status, _ := os.ReadFile("/proc/self/status")
	_, rest, _ := strings.Cut(string(status), key)
	kib, _ := strconv.ParseFloat(strings.Fields(rest)[0], 64)
	return kib * 1024
}

func skynetNode(first, size int) (sum int) {
	if size == 1 {
		return first
	}
	var parts [10]int
	var wg sync.WaitGroup
	wg.Add(10)
	for i := range 10 {
		go func() { parts[i] = skynetNode(first+i*(size/10), size/10); wg.Done() }()
	}
	wg.Wait()
	for _, part := range parts {
		sum += part
	}
	return sum
}

func skynet() {
	start := time.Now()
	check(skynetNode(0, n) == sumBelow(n))
	report("time", float64(time.Since(start))/1e6)
	report("peak", statusBytes("VmHWM:")/(1<<20))
}

// parkAll starts n goroutines that run f once the returned gate is closed.
func parkAll(f func(int)) chan struct{} {
	gate := make(chan struct{})
	var parked sync.WaitGroup
	parked.Add(n)
	for i := range n {
		go func() { parked.Done(); <-gate; f(i) }()
	}
	parked.Wait()
	return gate
}

func cpuNs() int64 {
	var usage syscall.Rusage
	syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return usage.Utime.Nano() + usage.Stime.Nano()
}

func timers() {
	const sleeps = 10
	late := slices.Repeat([]time.Duration{1}, n*sleeps)
	epoch := time.Now()
	var wg sync.WaitGroup
	wg.Add(n)
	gate := parkAll(func(id int) {
		for i := range sleeps {
			duration := time.Duration(1+rand.IntN(100)) * time.Millisecond
			due := time.Since(epoch) + duration
			time.Sleep(duration)
			late[id*sleeps+i] = time.Since(epoch) - due
		}
		wg.Done()
	})
	runtime.GC()
	before := cpuNs()
	close(gate)
	wg.Wait()
	report("cpu", float64(cpuNs()-before)/float64(len(late)))
	slices.Sort(late)
	report("p99", float64(late[len(late)*99/100])/1e6)
	early, _ := slices.BinarySearch(late, 0)
	report("early", float64(early))
}

func memory() {
	inUse := func() float64 { return statusBytes("VmRSS:") + statusBytes("VmPTE:") }
	before := inUse()
	parkAll(func(int) {})
	report("bytes", (inUse()-before)/float64(n))
}
