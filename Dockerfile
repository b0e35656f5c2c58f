FROM python:3.12-slim AS build
COPY . /source
RUN python -m venv /opt/ranklane \
    && /opt/ranklane/bin/pip install --no-cache-dir -c /source/constraints.txt '/source[cluster,notify]'

FROM python:3.12-slim
RUN useradd --system --uid 10001 ranklane && install -d -o ranklane -m 700 /data
COPY --from=build /opt/ranklane /opt/ranklane
ENV PATH=/opt/ranklane/bin:$PATH RANKLANE_DATA_DIR=/data
USER 10001
VOLUME /data
EXPOSE 8000
ENTRYPOINT ["ranklane"]
CMD ["serve", "--host", "0.0.0.0"]
