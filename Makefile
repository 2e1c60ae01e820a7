export PATH := $(PATH):$(HOME)/.cargo/bin
TARGET := $(or $(CARGO_TARGET_DIR),target)
WEB := .peers/web/node_modules

.PHONY: demo test test-peers test-install lint deb

demo:
	scripts/install.sh run
	cargo run --locked --quiet -- demo $$([ -t 1 ] || echo --exit)

test:
	scripts/install.sh run test
	cargo test --locked --workspace -- --skip peers::

test-peers:
	scripts/install.sh run test peers
	cargo test --locked --workspace --test tomte -- --test-threads=1 peers::

# Two ways to install the last commit, each tried as a new user. It makes a release build.
test-install:
	scripts/install.sh run
	scripts/try_install.sh

deb:
	scripts/install.sh run
	cargo build --locked --release
	deploy/debian/build.sh $(TARGET)/release/tomte $(TARGET)/debian

lint:
	scripts/install.sh run lint
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets -- -D warnings
	git ls-files -z '*.sh' .ci/run 'deploy/debian/p*' | xargs -0 shellcheck
	.peers/lint/bin/ruff check .
	.peers/lint/bin/ruff format --check .
	.peers/lint/bin/mypy
	git ls-files -z '*.js' '*.cjs' '*.mjs' | xargs -0 $(WEB)/.bin/eslint --max-warnings 0
	git ls-files -z '*.css' | xargs -0 $(WEB)/.bin/stylelint --config-basedir $(CURDIR)/$(WEB)
	$(WEB)/.bin/tsc --allowJs --checkJs --strict --noEmit --target es2022 dashboard/src/assets/app.js
	.peers/deploy/bin/cargo-deny --locked check bans licenses sources
	.peers/deploy/bin/actionlint .github/workflows/*.yml
	scripts/check_deploy.sh
