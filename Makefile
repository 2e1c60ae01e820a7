export PATH := $(PATH):$(HOME)/.cargo/bin
WEB := .peers/web/node_modules

.PHONY: demo test test-peers lint

demo:
	scripts/install.sh run
	cargo run --locked --quiet -- demo $$([ -t 1 ] || echo --exit)

test:
	scripts/install.sh run test
	cargo test --locked --workspace -- --skip peers::

test-peers:
	scripts/install.sh run test peers
	cargo test --locked --workspace --test tomte -- --test-threads=1 peers::

lint:
	scripts/install.sh run lint
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets -- -D warnings
	git ls-files -z '*.sh' .ci/run | xargs -0 shellcheck
	.peers/lint/bin/ruff check .
	.peers/lint/bin/ruff format --check .
	.peers/lint/bin/mypy
	git ls-files -z '*.js' '*.cjs' '*.mjs' | xargs -0 $(WEB)/.bin/eslint --max-warnings 0
	git ls-files -z '*.css' | xargs -0 $(WEB)/.bin/stylelint --config-basedir $(CURDIR)/$(WEB)
	$(WEB)/.bin/tsc --allowJs --checkJs --strict --noEmit --target es2022 dashboard/src/assets/app.js
