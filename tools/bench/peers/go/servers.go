package main

import (
	"context"
	"fmt"
	"net"
	"time"
)

var response = []byte("HTTP/1.1 200 OK\r\nContent-Length: 13\r\nContent-Type: text/plain\r\n\r\nHello, World!")

func serve(handler func(net.Conn)) func() {
	return func() {
		// Keep-alive probes would cost system calls that the other servers do not make.
		config := net.ListenConfig{KeepAlive: -1}
		config.SetMultipathTCP(false)
		listener, err := config.Listen(context.Background(), "tcp4", "127.0.0.1:0")
		check(err == nil)
		fmt.Println(listener.Addr())
		for {
			conn, err := listener.Accept()
			check(err == nil)
			go func() { handler(conn); conn.Close() }()
		}
	}
}

// answer reads once and answers each request that is now whole.
func answer(conn net.Conn, data []byte, matched *int) bool {
	size, err := conn.Read(data)
	state := *matched
	for _, b := range data[:size] {
		if b == "\r\n"[state&1] {
			state++
		} else if state = 0; b == '\r' {
			state = 1
		}
		if state == 4 {
			state = 0
			_, err = conn.Write(response)
		}
	}
	*matched = state
	return err == nil
}

func http(conn net.Conn) {
	data, matched := make([]byte, 2048), 0
	for answer(conn, data, &matched) {
	}
}

func httpWithDeadline(conn net.Conn) {
	data, matched := make([]byte, 2048), 0
	for open := true; open; {
		conn.SetDeadline(time.Now().Add(5 * time.Second))
		open = answer(conn, data, &matched)
		conn.SetDeadline(time.Time{})
	}
}

// echo copies through a buffer, as the other servers do; io.Copy would splice.
func echo(conn net.Conn) {
	data := make([]byte, 65536)
	for {
		size, err := conn.Read(data)
		if err != nil {
			return
		}
		conn.Write(data[:size])
	}
}

func udp() {
	conn, err := net.ListenUDP("udp4", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
	check(err == nil)
	fmt.Println(conn.LocalAddr())
	data := make([]byte, 2048)
	for {
		size, peer, err := conn.ReadFromUDPAddrPort(data)
		check(err == nil)
		conn.WriteToUDPAddrPort(data[:size], peer)
	}
}
