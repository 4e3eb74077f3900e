.PHONY: run build install uninstall package test test-cuda sanitize fuzz race soak lint cross kernels

# Builds the program and opens its window.
run: build
	./arclight

build:
	@tools/setup/build-packages.sh
	@test -e arclight || echo "The first build takes a few minutes."
	go build -o arclight .

# Installs for this user, or for everyone as root. PREFIX names another folder.
install: build
	packaging/install-source.sh "$(PREFIX)"

uninstall:
	packaging/linux/install.sh --remove "$(PREFIX)"

# Builds the deb, the rpm, the tarball and the Windows zip into build/packages.
package:
	packaging/build.sh

test:
	tools/setup/test-env.sh go test -timeout 30m ./...

# Needs an NVIDIA GPU and its driver.
test-cuda:
	tools/setup/test-env.sh go test -timeout 30m -tags cuda ./...

# Launches every kernel under NVIDIA's compute-sanitizer, which must be on the path.
SANITIZE = compute-sanitizer --error-exitcode 1
sanitize:
	CGO_ENABLED=0 go test -c -tags cuda -o build/sycl.test ./sycl
	$(SANITIZE) --tool memcheck --padding 256 build/sycl.test -test.run EveryKernelIsLaunched -every-shape & \
	$(SANITIZE) --tool racecheck build/sycl.test -test.run EveryKernelIsLaunched; status=$$?; wait $$! && exit $$status

# Fuzzes each parser for FUZZTIME. FUZZ, a pattern, chooses among them.
FUZZTIME ?= 10m
fuzz:
	tools/setup/fuzz.sh "$(FUZZTIME)" "$(FUZZ)"

# Runs the tests of the code that shares memory between goroutines under the race detector.
# Through GOFLAGS it reaches the program that the end-to-end tests build.
race:
	GOFLAGS=-race GORACE=halt_on_error=1 tools/setup/test-env.sh go test -timeout 3h . ./app/... ./ui/... ./engine ./engine/experts ./internal/soak

# Chats for 1,000 turns on each of DEVICES, then kills the window 100 times.
DEVICES ?= cpu sycl
soak:
	for device in $(DEVICES); do tools/setup/test-env.sh go test -v -count 1 -timeout 1h ./internal/soak -turns 1000 -device $$device || exit; done
	tools/setup/test-env.sh go test -v -count 1 -timeout 1h . -run RandomKills -kills 100

lint:
	tools/setup/lint.sh

# Checks that the program compiles for the other systems, without the window.
cross:
	CGO_ENABLED=0 GOOS=windows GOARCH=amd64 go build -o /dev/null .
	CGO_ENABLED=0 GOOS=linux GOARCH=arm64 go build -o /dev/null .

# Rebuilds the embedded GPU kernels. Needs micromamba.
kernels:
	tools/kernels/build.sh
