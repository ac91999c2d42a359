# Shared by the scripts in this folder. Source it from the repository's root.

root_module=github.com/retry/retry
published_submodules=(durable retrygrpc retryotel)

fail() {
	echo "$*" >&2
	exit 1
}

# use_local_git DIR makes the go command fetch this project from the repository
# at DIR, and everything else as usual.
use_local_git() {
	export GOPRIVATE=$root_module GIT_CONFIG_COUNT=1
	export GIT_CONFIG_KEY_0="url.file://$1.insteadOf" GIT_CONFIG_VALUE_0="https://$root_module"
}

# pinned_versions FILE... prints the versions of the root module that the files name.
pinned_versions() {
	grep -ohE "$root_module v[^ ]+" "$@" | cut -d' ' -f2 | sort -u
}

# version_of COMMIT prints the commit's pseudo-version. Call use_local_git first.
version_of() {
	local commit
	commit=$(git rev-parse "$1^{commit}")
	(cd / && GOWORK=off go list -m -f '{{.Version}}' "$root_module@$commit")
}
