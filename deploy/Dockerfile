# From the root of a clone: docker build -f deploy/Dockerfile -t ringlet .
FROM node:22-slim AS build
WORKDIR /ringlet
COPY package.json package-lock.json tsconfig.json ./
COPY bin bin
COPY scripts scripts
COPY src src
# A dependency names TypeScript as an optional peer, for its types alone, so pruning may leave the compiler in.
RUN npm ci && npm prune --omit=dev --ignore-scripts \
  && rm -rf node_modules/typescript node_modules/@typescript node_modules/.bin \
  && find dist -name '*.d.ts' -delete -o -name '*.d.cts' -delete

FROM node:22-slim
WORKDIR /opt/ringlet
COPY --from=build /ringlet/package.json ./
COPY --from=build /ringlet/bin bin
COPY --from=build /ringlet/dist dist
COPY --from=build /ringlet/node_modules node_modules
RUN ln -s /opt/ringlet/bin/ringlet.js /usr/local/bin/ringlet && install -d -o node -g node /var/lib/ringlet
USER 1000:1000
ENV RINGLET_HOST=0.0.0.0 RINGLET_DIR=/var/lib/ringlet/data
VOLUME /var/lib/ringlet
EXPOSE 7100
ENTRYPOINT ["ringlet"]
CMD ["start"]
