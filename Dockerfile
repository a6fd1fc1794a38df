FROM golang:1.26.8 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG VERSION=devel
ENV CGO_ENABLED=0
RUN go build -trimpath -ldflags "-s -w -X github.com/slipway-dev/slipway/starter.version=$VERSION" -o /out/slipway ./cmd/slipway
RUN go run ./deploy/notices "linux/$(go env GOARCH)" >/out/THIRD_PARTY_NOTICES.txt

FROM alpine:3.22
# A new volume takes the owner and mode of the directory that it is mounted on.
RUN addgroup -g 10001 slipway && adduser -D -H -u 10001 -G slipway -h /var/lib/slipway slipway \
    && install -d -m 700 -o slipway -g slipway /var/lib/slipway \
    && install -d -m 755 /etc/slipway && install -d -m 750 -o slipway -g slipway /etc/slipway/tls
COPY --from=build /out/slipway /usr/local/bin/
COPY deploy/compose/ensure-credential deploy/compose/ensure-key deploy/compose/with-sandbox /usr/local/bin/
COPY --from=build /out/THIRD_PARTY_NOTICES.txt /usr/share/slipway/
COPY examples /usr/share/slipway/examples
WORKDIR /usr/share/slipway
USER 10001:10001
ENV SLIPWAY_METRICS_ADDRESS=:9233
HEALTHCHECK CMD ["slipway", "health"]
CMD ["slipway", "serve"]
