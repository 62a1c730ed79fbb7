FROM debian:trixie-slim AS system
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates nats-server python3 \
    && rm -rf /var/lib/apt/lists/*


FROM system AS clis
RUN apt-get update && apt-get install -y --no-install-recommends npm
WORKDIR /clis
# The versions that the tests run. Both are native programs, so Node stays behind in this stage.
COPY tests/clis/package.json tests/clis/package-lock.json ./
RUN npm ci --ignore-scripts \
    && mkdir /opt/clis \
    && mv node_modules/@anthropic-ai/claude-code-linux-*64/claude /opt/clis/claude \
    && mv node_modules/@openai/codex-linux-*/vendor/* /opt/clis/codex


FROM system AS package
RUN apt-get update && apt-get install -y --no-install-recommends binutils python3-pip python3-venv
WORKDIR /source
COPY pyproject.toml requirements.lock README.md LICENSE ./
COPY backline backline
COPY services services
COPY shared shared
ARG BACKLINE_EXTRAS=
RUN python3 -m venv --without-pip /opt/backline \
    && pip --python /opt/backline/bin/python install --no-cache-dir --constraint requirements.lock \
        ".[postgres${BACKLINE_EXTRAS:+,$BACKLINE_EXTRAS}]"
# Wheels come with debugging symbols and C sources. strip can break those that were edited after linking.
RUN find /opt/backline -name '*.so' -not -regex '.*/\(psycopg_binary\|av\|ctranslate2\|numpy\|onnxruntime\)[./].*' \
        -exec strip --strip-unneeded {} + \
    && find /opt/backline -regex '.*\.\(c\|h\|pxd\|pxi\|pyi\|pyx\)' -delete


FROM system AS account
ARG BACKLINE_UID=1000
# A new volume takes the owner and mode of the folder that it is mounted on.
RUN useradd --uid "$BACKLINE_UID" --non-unique --create-home --no-log-init --shell /bin/bash backline \
    && install -d -o backline -g backline -m 700 /var/lib/backline /run/backline/bus /run/backline/database /run/backline/host \
    && ln -s /opt/backline/bin/backline /usr/local/bin/backline
ENV BACKLINE_HOME=/var/lib/backline LANG=C.UTF-8
WORKDIR /home/backline


# The same image, with what agents need. Add your projects' own tools here, and other CLIs: see docs/runtimes.md.
FROM account AS terminal
RUN apt-get update \
    && apt-get install -y --no-install-recommends curl git less openssh-client perl procps ripgrep tmux \
    && rm -rf /var/lib/apt/lists/* \
    && ln -s /opt/clis/claude /opt/clis/codex/bin/codex /usr/local/bin/
COPY --from=clis /opt/clis /opt/clis
COPY --from=package /opt/backline /opt/backline
ENV SHELL=/bin/bash DISABLE_AUTOUPDATER=1
USER backline
ENTRYPOINT ["/opt/backline/bin/python", "-P", "-m", "backline.compose.entrypoint"]


FROM account AS hub
COPY --from=package /opt/backline /opt/backline
USER backline
ENTRYPOINT ["/opt/backline/bin/python", "-P", "-m", "backline.compose.entrypoint"]
