package main

import (
	"reflect"
	"runtime"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
	"unsafe"
)

// pin locks the goroutine to its thread, and that thread to one CPU.
func pin(cpu int) {
	runtime.LockOSThread()
	mask := uint64(1) << cpu
	syscall.RawSyscall(syscall.SYS_SCHED_SETAFFINITY, 0, 8, uintptr(unsafe.Pointer(&mask)))
}

func pingPong(pinned bool) {
	there, back := make(chan int), make(chan int)
	group(2, func(side int) {
		if pinned {
			pin(side)
		}
		for i := range n {
			if side == 1 {
				back <- <-there
			} else {
				there <- i
				check(<-back == i)
			}
		}
	})
}

// deadline reuses one timer, which is much cheaper than a context for each request.
func deadline() {
	there, back := make(chan int), make(chan int)
	go func() {
		for word := range there {
			back <- word
		}
	}()
	timer := time.NewTimer(time.Hour)
	for i := range n {
		timer.Reset(5 * time.Second)
		there <- i
		select {
		case word := <-back:
			check(word == i)
		case <-timer.C:
			check(false)
		}
		timer.Stop()
	}
}

func mpmc() {
	words := make(chan int, 1024)
	var received atomic.Int64
	group(2*k, func(id int) {
		sum := 0
		for i := range n / k {
			if id&1 == 1 {
				sum += <-words
			} else {
				words <- i
			}
		}
		received.Add(int64(sum))
	})
	check(int(received.Load()) == k*sumBelow(n/k))
}

func items() {
	queue := make(chan [512]int, 64)
	group(2, func(side int) {
		var item [512]int
		for i := range n {
			if side == 1 {
				item = <-queue
				check(item[0] == i && item[511] == i)
			} else {
				item[0], item[511] = i, i
				queue <- item
			}
		}
	})
}

// selects uses the statement for two channels and reflect.Select, Go's way, for any other number.
func selects() {
	chans, cases := make([]chan int, k), make([]reflect.SelectCase, k)
	for i := range k {
		chans[i] = make(chan int)
		cases[i] = reflect.SelectCase{Dir: reflect.SelectRecv, Chan: reflect.ValueOf(chans[i])}
	}
	go func() {
		for i := range n {
			chans[i%k] <- i
		}
	}()
	for i := range n {
		if k != 2 {
			_, word, _ := reflect.Select(cases)
			check(int(word.Int()) == i)
			continue
		}
		select {
		case word := <-chans[0]:
			check(word == i)
		case word := <-chans[1]:
			check(word == i)
		}
	}
}

func mutex() {
	var lock sync.Mutex
	counter := 0
	group(k, func(int) {
		for range n / k {
			lock.Lock()
			counter++
			lock.Unlock()
		}
	})
	check(counter == n)
}

func rwlock() {
	const writeEvery = 16
	var lock sync.RWMutex
	counter, duplicate := 0, 0
	group(k, func(int) {
		for i := n / k; i > 0; i-- {
			if i%writeEvery != 0 {
				lock.RLock()
				check(counter == duplicate)
				lock.RUnlock()
			} else {
				lock.Lock()
				counter++
				duplicate = counter
				lock.Unlock()
			}
		}
	})
	check(counter == n/k/writeEvery*k)
}

func cond() {
	var lock sync.Mutex
	changed, turns := sync.NewCond(&lock), 0
	group(2, func(side int) {
		for range n {
			lock.Lock()
			for turns&1 != side {
				changed.Wait()
			}
			turns++
			changed.Signal()
			lock.Unlock()
		}
	})
	check(turns == 2*n)
}
