# Run from a clone, in a network namespace, with the folder of the programs as its argument.
ip link set lo up

# Starts a server, and waits until it prints the given word.
serve() {
  word=$1
  shift
  log=$(mktemp -p ..)
  "$@" >"$log" &
  until grep -q "$word" "$log"; do
    kill -0 $!
    sleep 0.1
  done
}

serve Ctrl-C npm start
sh -e "$1/readme.sh"
cd "$1"
node readme.js
node shopping-cart.js
serve Try node url-shortener.js
code=$(curl -fsS -d https://example.com 127.0.0.1:8080)
curl -fsS "127.0.0.1:8080/$code"
curl -fsS "127.0.0.1:8080/$code/clicks"
