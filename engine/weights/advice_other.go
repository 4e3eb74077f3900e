//go:build !linux

package weights

import "os"

// Other systems get no hints, and go by their own caching.

func dropPages([]byte) {}

func startReading(*os.File, int64, int) {}
