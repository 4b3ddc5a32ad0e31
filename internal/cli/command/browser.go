package command

import (
	"os"
	"os/exec"
	"runtime"
	"time"
)

// OpenBrowser opens a link in a browser, and reports whether that appears to have worked.
func OpenBrowser(link string) bool {
	var cmd *exec.Cmd
	browser := os.Getenv("BROWSER")
	switch {
	case browser != "":
		cmd = exec.Command(browser, link)
	case runtime.GOOS == "darwin":
		cmd = exec.Command("open", link)
	case runtime.GOOS == "windows":
		cmd = exec.Command("rundll32", "url.dll,FileProtocolHandler", link)
	case os.Getenv("DISPLAY")+os.Getenv("WAYLAND_DISPLAY") != "":
		cmd = exec.Command("xdg-open", link)
	default:
		return false
	}
	if cmd.Start() != nil {
		return false
	}
	ended := make(chan error, 1)
	go func() { ended <- cmd.Wait() }()
	select {
	case err := <-ended:
		return err == nil
	case <-time.After(2 * time.Second): // The process may be the browser itself, which keeps running.
		return true
	}
}
