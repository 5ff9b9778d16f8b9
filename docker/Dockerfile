ARG BASE=debian:12-slim

FROM ${BASE} AS build
WORKDIR /src
COPY scripts/install.sh scripts/
RUN bash -c 'source scripts/install.sh && install_system_packages && install_system_packages ca-certificates'
COPY . .
# The wheel brings every library that the program needs, so both images are made from it.
RUN ./run wheel && python3 -m zipfile -e dist/*.whl /unpacked && chmod +x /unpacked/warmstore/bin/*

FROM ${BASE} AS user
RUN useradd --system --uid 10001 --no-create-home warmstore \
    && install -d -o warmstore -m 700 /store /config && mkdir /data
ENV XDG_CONFIG_HOME=/config

FROM user AS python
RUN apt-get update && apt-get install -y --no-install-recommends python3-venv \
    && rm -rf /var/lib/apt/lists
COPY --from=build /src/dist /wheels
RUN python3 -m venv /opt/venv && /opt/venv/bin/pip install --no-cache-dir /wheels/*.whl
COPY examples /examples
ENV PATH=/opt/venv/bin:$PATH
USER warmstore
CMD ["python", "/examples/trainer.py"]

FROM user AS server
COPY --from=build /unpacked/warmstore/bin /opt/warmstore/bin
COPY --from=build /unpacked/warmstore.libs /opt/warmstore.libs
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
ENV PATH=/opt/warmstore/bin:$PATH WARMSTORE_STORE=/store WARMSTORE_DATA_ROOT=/data \
    WARMSTORE_LISTEN=0.0.0.0:7070
USER warmstore
VOLUME ["/store", "/config"]
EXPOSE 7070
HEALTHCHECK --interval=5s --start-period=5m CMD ["warmstore", "health", "--store=/store", "--timeout=5"]
ENTRYPOINT ["warmstore"]
CMD ["serve"]
