package sycl

import (
	"crypto/sha256"
	"debug/elf"
	"encoding/binary"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"arclight/sycl/driver"
	"arclight/sycl/opencl"
)

// must unwraps a result that only a broken checkout or machine could deny.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func kernelSources() []string { return must(filepath.Glob("kernels/*.cpp")) }

func TestBuiltKernelsAreCurrent(t *testing.T) {
	for _, source := range kernelSources() {
		sums, err := os.ReadFile(filepath.Join("kernels/built", strings.TrimSuffix(filepath.Base(source), ".cpp"), "sources.sha256"))
		current := err == nil
		for line := range strings.Lines(string(sums)) {
			sum, name, _ := strings.Cut(strings.TrimSpace(line), "  ")
			text, err := os.ReadFile(filepath.Join("kernels", name))
			current = current && err == nil && sum == fmt.Sprintf("%x", sha256.Sum256(text))
		}
		if !current {
			t.Errorf("the embedded kernels of %s were built from other sources; run `make kernels`", source)
		}
	}
}

func TestKernelsCompileForTheA770(t *testing.T) {
	if _, err := exec.LookPath("ocloc"); err != nil {
		t.Fatalf("this test needs Intel's ocloc, which `make test` installs: %v", err)
	}
	ptx := string(slices.Concat(must(modules.PTX("sm_80", "sm_75"))...))
	for _, path := range kernelSources() {
		for _, match := range regexp.MustCompile(`(?m)^EXPORT\((\w+),`).FindAllStringSubmatch(string(must(os.ReadFile(path))), -1) {
			if name := match[1]; !strings.Contains(ptx, ".entry "+name+"(") {
				t.Errorf("the PTX lacks %s", name)
			}
		}
	}
	for _, name := range must(modules.Kernels()) {
		// This compiler does not know Battlemage.
		if !strings.HasSuffix(name, driver.XMX16) {
			t.Run(name, func(t *testing.T) { checkForA770(t, name) })
		}
	}
}

func checkForA770(t *testing.T, name string) {
	spirv := must(modules.SPIRV(name))
	if hasInstruction(spirv, opCapability, capabilityFloat64) {
		t.Fatal("it uses fp64, which an A770 lacks")
	}
	lanes, registers, mostPairs, options := 16, 128, 15, []string{}
	if opencl.ForMatrixUnits(name) {
		lanes, registers, mostPairs, options = 8, 256, 28, []string{opencl.LargeGRF}
	}
	info, assembly := compileForA770(t, spirv, options...)
	number := func(key string) (n int) {
		if match := regexp.MustCompile(key + `: +(\d+)`).FindStringSubmatch(info); match != nil {
			n = must(strconv.Atoi(match[1]))
		}
		return n
	}
	count := func(pattern string) int { return len(regexp.MustCompile(pattern).FindAllStringIndex(assembly, -1)) }
	expect := func(ok bool, fault string) {
		if !ok {
			t.Error(fault)
		}
	}
	expect(strings.Contains(info, name), "the binary lacks the kernel")
	expect(number("simd_size") == lanes && hasInstruction(spirv, opExecutionMode, modeSubgroupSize, uint32(lanes)), "its sub-groups are not held to their size")
	expect(number("grf_count") == registers, "it does not use the register file that is meant for it")
	expect(number("slm_size") <= 32<<10, "it takes so much group memory that only one group fits a core")
	expect(!strings.Contains(info, "per_thread_memory_buffers"), "it spills, or keeps an array in memory")
	if !regexp.MustCompile(`^(matvec|tile|matrix|(experts|streams)_(up|down))`).MatchString(name) {
		return
	}
	expect(count(`load\.ugm\.d32x4`) >= 4, "it does not load weights 16 bytes at a time")
	// Scales, Q6_K's top bits and pairs of results come in 8 bytes. The codes of seven types would too, for each row.
	expect(count(`load\.ugm\.d32x2\.`) <= mostPairs, "it loads some type's codes 8 bytes at a time")
	if opencl.ForMatrixUnits(name) {
		expect(count(`\bdpas\.8x8\b`) >= 24, "it does not use dpas")
	} else if !strings.HasSuffix(name, "_floats") {
		dots, least := count(`\bdp4a\b`), 32
		if strings.HasPrefix(name, "streams") {
			least = 16 // these have no loop for types with two scales
		}
		expect(dots >= least, "it does not use dp4a")
		expect(count(`\) +r\d+\.\d<4>:u?b `) < dots, "it builds dp4a's operands byte by byte")
	}
}

// From the SPIR-V specification.
const (
	opExecutionMode, modeSubgroupSize = 16, 35
	opCapability, capabilityFloat64   = 17, 10
)

// hasInstruction reports whether a module has an instruction whose last operands are these.
func hasInstruction(spirv []byte, opcode uint32, operands ...uint32) bool {
	const headerWords = 5
	words := make([]uint32, len(spirv)/4)
	must(binary.Decode(spirv, binary.LittleEndian, words))
	for words = words[headerWords:]; len(words) > 0; words = words[words[0]>>16:] {
		if end := int(words[0] >> 16); words[0]&0xffff == opcode && end > len(operands) && slices.Equal(words[end-len(operands):end], operands) {
			return true
		}
	}
	return false
}

// compileForA770 returns the binary's description of its kernel, and the kernel's assembly.
func compileForA770(t *testing.T, spirv []byte, options ...string) (info, assembly string) {
	dir := t.TempDir()
	command := exec.CommandContext(t.Context(), "ocloc", "compile", "-q", "-spirv_input", "-file", "kernel.spv",
		"-device", "dg2-g10", "--format", "zebin", "-options", strings.Join(append(options, opencl.ExactDivision), " "))
	command.Dir, command.Env = dir, append(os.Environ(), "IGC_ShaderDumpEnable=1", "IGC_DumpToCustomDir="+dir)
	if err := os.WriteFile(filepath.Join(dir, "kernel.spv"), spirv, 0o600); err != nil {
		t.Fatal(err)
	}
	output, err := command.CombinedOutput()
	binaries, listings := must(filepath.Glob(dir+"/kernel*.bin")), must(filepath.Glob(dir+"/*.asm"))
	if err != nil || len(binaries) != 1 || len(listings) == 0 {
		t.Fatalf("ocloc left %d binaries and %d listings: %v\n%s", len(binaries), len(listings), err, output)
	}
	file := must(elf.NewFile(strings.NewReader(string(must(os.ReadFile(binaries[0]))))))
	return string(must(file.Section(".ze_info").Data())), string(must(os.ReadFile(listings[0])))
}
