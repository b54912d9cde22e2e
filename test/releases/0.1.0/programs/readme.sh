node bin/ringlet.js put greeting hello
node bin/ringlet.js get greeting
curl http://127.0.0.1:7101/v1/kv/default/greeting
node bin/ringlet.js status
