// Command task is the one program that jobs run in the tests against real
// Nomad. It is static, so that a task's chroot needs nothing else.
//
//	task wait    runs until it is stopped
//	task exit    ends at once
//	task plugin  relays CSI_ENDPOINT to the CSI plugin at PLUGIN_SOCKET
//
// The plugin itself lives in the test's process, where the test can steer it.
// Stopping the relay cuts its calls short, as stopping a plugin would.
package main

import (
	"context"
	"io"
	"log"
	"net"
	"os"
	"os/signal"
	"strings"
	"syscall"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	switch os.Args[len(os.Args)-1] {
	case "exit":
		return
	case "plugin":
		go func() {
			log.Fatal(relay(ctx, strings.TrimPrefix(os.Getenv("CSI_ENDPOINT"), "unix://"), os.Getenv("PLUGIN_SOCKET")))
		}()
	}
	<-ctx.Done()
}

func relay(ctx context.Context, from, to string) error {
	_ = os.Remove(from) // left by an earlier run of the task, if at all
	listener, err := new(net.ListenConfig).Listen(ctx, "unix", from)
	if err != nil {
		return err
	}
	for {
		in, err := listener.Accept()
		if err != nil {
			return err
		}
		out, err := new(net.Dialer).DialContext(ctx, "unix", to)
		if err != nil {
			return err
		}
		go pipe(in, out)
		go pipe(out, in)
	}
}

func pipe(to, from net.Conn) {
	_, _ = io.Copy(to, from) // either end may hang up
	_ = to.Close()
}
