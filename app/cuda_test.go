//go:build cuda

package app

import "testing"

func TestTinyModelsOnCUDA(t *testing.T) { checkCard(t, "cuda") }
