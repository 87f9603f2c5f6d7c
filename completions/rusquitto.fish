# Print an optspec for argparse to handle cmd's options that are independent of any subcommand.
function __fish_rusquitto_global_optspecs
    string join \n h/help V/version
end

function __fish_rusquitto_needs_command
    # Figure out if the current invocation already has a command.
    set -l cmd (commandline -opc)
    set -e cmd[1]
    argparse -s (__fish_rusquitto_global_optspecs) -- $cmd 2>/dev/null
    or return
    if set -q argv[1]
        # Also print the command, so this can be used to figure out what it is.
        echo $argv[1]
        return 1
    end
    return 0
end

function __fish_rusquitto_using_subcommand
    set -l cmd (__fish_rusquitto_needs_command)
    test -z "$cmd"
    and return 1
    contains -- $cmd[1] $argv
end

complete -c rusquitto -n "__fish_rusquitto_needs_command" -s h -l help -d 'Print help'
complete -c rusquitto -n "__fish_rusquitto_needs_command" -s V -l version -d 'Print version'
complete -c rusquitto -n "__fish_rusquitto_needs_command" -f -a "serve" -d 'Run the broker'
complete -c rusquitto -n "__fish_rusquitto_needs_command" -f -a "config" -d 'Print every setting with its default, as a file that `serve` accepts'
complete -c rusquitto -n "__fish_rusquitto_needs_command" -f -a "import" -d 'Load a mosquitto.db, or a backup, into an empty store'
complete -c rusquitto -n "__fish_rusquitto_needs_command" -f -a "pub" -d 'Publish messages; takes the flags of mosquitto_pub'
complete -c rusquitto -n "__fish_rusquitto_needs_command" -f -a "sub" -d 'Subscribe and print what arrives; takes the flags of mosquitto_sub'
complete -c rusquitto -n "__fish_rusquitto_needs_command" -f -a "req" -d 'Publish a request and print its reply; takes the flags of mosquitto_rr'
complete -c rusquitto -n "__fish_rusquitto_needs_command" -f -a "bench" -d 'Load any MQTT broker, and report latency, loss and order'
complete -c rusquitto -n "__fish_rusquitto_needs_command" -f -a "profile" -d 'Save connection flags under a name, for --profile'
complete -c rusquitto -n "__fish_rusquitto_needs_command" -f -a "passwd" -d 'Hash a password; add, change or delete a user in a password file'
complete -c rusquitto -n "__fish_rusquitto_needs_command" -f -a "ctl" -d 'Operate a running broker'
complete -c rusquitto -n "__fish_rusquitto_needs_command" -f -a "why" -d 'Explain what would happen to a message on a topic, or what did'
complete -c rusquitto -n "__fish_rusquitto_needs_command" -f -a "dashboard" -d 'See a local broker, its topics and its clients in a browser'
complete -c rusquitto -n "__fish_rusquitto_needs_command" -f -a "completions" -d 'Print or install shell completions, or write man pages'
complete -c rusquitto -n "__fish_rusquitto_needs_command" -f -a "help" -d 'Print this message or the help of the given subcommand(s)'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand serve" -s c -l config-file -d 'Run on a mosquitto.conf, with Mosquitto\'s defaults' -r -F
complete -c rusquitto -n "__fish_rusquitto_using_subcommand serve" -s p -l port -d 'As in Mosquitto: listen on this port of localhost, unless -c names a listener; repeatable' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand serve" -l set -d 'Override one setting; repeatable' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand serve" -s v -l verbose -d 'Log in detail; short for --set logging.level=debug'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand serve" -s q -l quiet -d 'Log nothing; short for --set logging.level=off'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand serve" -l check -d 'Check the settings and the files that they name, then exit'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand serve" -s h -l help -d 'Print help'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand config" -l from -d 'Print instead the settings that mean the same as this mosquitto.conf' -r -F
complete -c rusquitto -n "__fish_rusquitto_using_subcommand config" -s h -l help -d 'Print help'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand import" -s c -l config-file -d 'A mosquitto.conf, in place of the TOML settings' -r -F
complete -c rusquitto -n "__fish_rusquitto_using_subcommand import" -l set -d 'Override one setting; repeatable' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand import" -s h -l help -d 'Print help'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand pub" -l speed -d 'With --timed, go this many times as fast, such as 10 or 0.5 [default: 1]' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand pub" -s t -l topic -d 'The topic to publish to' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand pub" -s m -l message -d 'Send this text' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand pub" -s f -l file -d 'Send this file\'s content' -r -F
complete -c rusquitto -n "__fish_rusquitto_using_subcommand pub" -s q -l qos -d '0: at most once, 1: at least once, 2: exactly once' -r -f -a "0\t''
1\t''
2\t''"
complete -c rusquitto -n "__fish_rusquitto_using_subcommand pub" -l repeat -d 'Send the message this many times; lines are sent once' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand pub" -l repeat-delay -d 'Wait this long between repeats' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand pub" -l expiry -d 'Have the broker drop the message if it waits longer than this' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand pub" -l content-type -d 'What the payload is, such as application/json' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand pub" -l user-property -d 'A property of your own; may be repeated' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand pub" -l response-topic -d 'Where a reply should go' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand pub" -l correlation-data -d 'Comes back with the reply' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand pub" -s M -l max-in-flight -d 'How many QoS 1 and 2 messages may be unacknowledged, if the broker allows as many [default: 1024]' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand pub" -s o -d 'Take further flags from this file, one on each line, as in ~/.config/mosquitto_sub; the command line wins' -r -F
complete -c rusquitto -n "__fish_rusquitto_using_subcommand pub" -l profile -d 'Take the connection\'s flags from this profile, or from none; flags beat it [default: RUSQUITTO_PROFILE, or the one of `rusquitto profile use`]' -r -f -a "(rusquitto profile list --names 2>/dev/null)"
complete -c rusquitto -n "__fish_rusquitto_using_subcommand pub" -s h -l host -d 'The broker\'s name or address [default: localhost]' -r -f -a "(__fish_print_hostnames)"
complete -c rusquitto -n "__fish_rusquitto_using_subcommand pub" -s p -l port -d 'The broker\'s port [default: 1883, or 8883 with TLS]' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand pub" -s L -l url -d 'mqtt, mqtts, ws or wss://[USER[:PASSWORD]@]HOST[:PORT][/TOPIC]; without -L and -h, RUSQUITTO_URL is used' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand pub" -l unix -d 'Connect to this Unix socket, in place of a host and a port' -r -F
complete -c rusquitto -n "__fish_rusquitto_using_subcommand pub" -s A -d 'The local address to connect from' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand pub" -s u -l username -d 'The user to log in as' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand pub" -s P -l pw -l password -d 'The password; --password-file and RUSQUITTO_PASSWORD keep it out of the process list' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand pub" -l password-file -d 'Read the password from the first line of this file' -r -F
complete -c rusquitto -n "__fish_rusquitto_using_subcommand pub" -l auth-method -d 'Log in by MQTT 5\'s AUTH, with the password as the secret or the token; a change in --password-file is taken up without reconnecting' -r -f -a "scram-sha-256\t''
jwt\t''"
complete -c rusquitto -n "__fish_rusquitto_using_subcommand pub" -s i -l id -d 'The client id [default: the broker assigns one]' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand pub" -s I -l id-prefix -d 'Use this and the process id as the client id' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand pub" -s k -l keepalive -d 'Seconds of silence before a ping; 0 for none' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand pub" -s x -l session-expiry -d 'How long the broker keeps the session; -1 is for ever [default: 0, or for ever with -c]' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand pub" -s V -l protocol-version -d 'The MQTT version [default: 5, or 311 if the broker refuses 5]' -r -f -a "31\t''
311\t''
5\t''"
complete -c rusquitto -n "__fish_rusquitto_using_subcommand pub" -s D -l property -d 'Set an MQTT 5 property of connect, publish, subscribe, unsubscribe, disconnect or will; user-property takes a name and a value' -r -f -a "connect\t''
publish\t''
subscribe\t''
unsubscribe\t''
disconnect\t''
will\t''"
complete -c rusquitto -n "__fish_rusquitto_using_subcommand pub" -l will-topic -d 'Where the broker publishes if the connection breaks' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand pub" -l will-payload -d 'What it publishes [default: nothing]' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand pub" -l will-qos -d 'The will\'s QoS' -r -f -a "0\t''
1\t''
2\t''"
complete -c rusquitto -n "__fish_rusquitto_using_subcommand pub" -l cafile -d 'Trust the certificates in this PEM file [default: the system\'s]' -r -F
complete -c rusquitto -n "__fish_rusquitto_using_subcommand pub" -l capath -d 'Trust the certificates in this directory' -r -f -a "(__fish_complete_directories)"
complete -c rusquitto -n "__fish_rusquitto_using_subcommand pub" -l cert -d 'The client\'s certificate' -r -F
complete -c rusquitto -n "__fish_rusquitto_using_subcommand pub" -l key -d 'The client\'s private key; a passphrase is asked for, unless the next flag or RUSQUITTO_KEY_PASSWORD gives it' -r -F
complete -c rusquitto -n "__fish_rusquitto_using_subcommand pub" -l key-password-file -d 'Read the key\'s passphrase from the first line of this file' -r -F
complete -c rusquitto -n "__fish_rusquitto_using_subcommand pub" -l tls-alpn -d 'The application protocol to offer' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand pub" -l tls-version -d 'The oldest TLS version to accept [default: tlsv1.2]' -r -f -a "tlsv1.2\t''
tlsv1.3\t''"
complete -c rusquitto -n "__fish_rusquitto_using_subcommand pub" -l json -d 'Send each line of stdin as the message that it describes, as sub --json writes them; -t, -q and -r stand in for what a line leaves out'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand pub" -l timed -d 'With --json, keep the pauses that the lines\' times show'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand pub" -s s -l stdin-file -d 'Send all of stdin as one message'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand pub" -s l -l stdin-line -d 'Send each line of stdin as a message'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand pub" -s n -l null-message -d 'Send an empty message; with -r, that deletes the retained one'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand pub" -s r -l retain -d 'Have the broker keep the message for later subscribers'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand pub" -s d -l debug -d 'Print a line for each packet; on stdout, as Mosquitto\'s clients do, unless that holds --json'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand pub" -l quiet -d 'Print no errors or notices; the exit status still tells'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand pub" -l help -d 'Print this help (-h is the host)'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand pub" -l version -d 'Print the version (-V is the protocol\'s)'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand pub" -l ws -d 'Connect over WebSocket, to the path /mqtt; the default port stays the same'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand pub" -l no-tls -d 'Use no TLS, whatever the port, the URL and the other flags say'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand pub" -s c -l disable-clean-session -d 'Resume the session of this client id, and have the broker keep it'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand pub" -l nodelay -d 'Accepted for Mosquitto\'s scripts; Nagle\'s algorithm is always off'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand pub" -l will-retain -d 'Have the will retained'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand pub" -l tls-use-os-certs -d 'Trust the system\'s certificates, also next to --cafile or --capath'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand pub" -l insecure -d 'Do not check the broker\'s certificate, so that anyone on the way can listen'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand sub" -s t -l topic -d 'What to subscribe to, with + for one level and # for the rest; may be repeated' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand sub" -s q -l qos -d 'The highest QoS to receive at [default: 0, or 2 with --retained-only --json]' -r -f -a "0\t''
1\t''
2\t''"
complete -c rusquitto -n "__fish_rusquitto_using_subcommand sub" -l since -d 'First print what the broker has recorded in this time, in place of retained messages; it needs history.enabled' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand sub" -s T -l filter-out -d 'Do not print messages that match this; may be repeated' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand sub" -s U -l unsubscribe -d 'Drop this subscription from a resumed session; may be repeated' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand sub" -l retain-handling -d 'When the broker sends retained messages; new is only if the session lacked the subscription [default: always]' -r -f -a "always\t''
new\t''
never\t''"
complete -c rusquitto -n "__fish_rusquitto_using_subcommand sub" -l subscription-id -d 'A number that matching messages carry, shown by %S and --json' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand sub" -s C -d 'Exit after this many messages' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand sub" -s W -d 'Exit with 27 after this long' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand sub" -l idle -d 'Exit with 0 after this long without a message' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand sub" -s F -d 'Print this for each message: %t topic, %p payload, %x %X as hex, %f %d as a float or double, %l length, %q QoS, %r retain, %m packet id, %j %J JSON, %I %U time, %A %C %D %E %F %P %R %S properties, @H and the like from strftime, \\n \\t \\0' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand sub" -s M -l max-in-flight -d 'How many QoS 1 and 2 messages may be unacknowledged, if the broker allows as many [default: 1024]' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand sub" -s o -d 'Take further flags from this file, one on each line, as in ~/.config/mosquitto_sub; the command line wins' -r -F
complete -c rusquitto -n "__fish_rusquitto_using_subcommand sub" -l profile -d 'Take the connection\'s flags from this profile, or from none; flags beat it [default: RUSQUITTO_PROFILE, or the one of `rusquitto profile use`]' -r -f -a "(rusquitto profile list --names 2>/dev/null)"
complete -c rusquitto -n "__fish_rusquitto_using_subcommand sub" -s h -l host -d 'The broker\'s name or address [default: localhost]' -r -f -a "(__fish_print_hostnames)"
complete -c rusquitto -n "__fish_rusquitto_using_subcommand sub" -s p -l port -d 'The broker\'s port [default: 1883, or 8883 with TLS]' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand sub" -s L -l url -d 'mqtt, mqtts, ws or wss://[USER[:PASSWORD]@]HOST[:PORT][/TOPIC]; without -L and -h, RUSQUITTO_URL is used' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand sub" -l unix -d 'Connect to this Unix socket, in place of a host and a port' -r -F
complete -c rusquitto -n "__fish_rusquitto_using_subcommand sub" -s A -d 'The local address to connect from' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand sub" -s u -l username -d 'The user to log in as' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand sub" -s P -l pw -l password -d 'The password; --password-file and RUSQUITTO_PASSWORD keep it out of the process list' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand sub" -l password-file -d 'Read the password from the first line of this file' -r -F
complete -c rusquitto -n "__fish_rusquitto_using_subcommand sub" -l auth-method -d 'Log in by MQTT 5\'s AUTH, with the password as the secret or the token; a change in --password-file is taken up without reconnecting' -r -f -a "scram-sha-256\t''
jwt\t''"
complete -c rusquitto -n "__fish_rusquitto_using_subcommand sub" -s i -l id -d 'The client id [default: the broker assigns one]' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand sub" -s I -l id-prefix -d 'Use this and the process id as the client id' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand sub" -s k -l keepalive -d 'Seconds of silence before a ping; 0 for none' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand sub" -s x -l session-expiry -d 'How long the broker keeps the session; -1 is for ever [default: 0, or for ever with -c]' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand sub" -s V -l protocol-version -d 'The MQTT version [default: 5, or 311 if the broker refuses 5]' -r -f -a "31\t''
311\t''
5\t''"
complete -c rusquitto -n "__fish_rusquitto_using_subcommand sub" -s D -l property -d 'Set an MQTT 5 property of connect, publish, subscribe, unsubscribe, disconnect or will; user-property takes a name and a value' -r -f -a "connect\t''
publish\t''
subscribe\t''
unsubscribe\t''
disconnect\t''
will\t''"
complete -c rusquitto -n "__fish_rusquitto_using_subcommand sub" -l will-topic -d 'Where the broker publishes if the connection breaks' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand sub" -l will-payload -d 'What it publishes [default: nothing]' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand sub" -l will-qos -d 'The will\'s QoS' -r -f -a "0\t''
1\t''
2\t''"
complete -c rusquitto -n "__fish_rusquitto_using_subcommand sub" -l cafile -d 'Trust the certificates in this PEM file [default: the system\'s]' -r -F
complete -c rusquitto -n "__fish_rusquitto_using_subcommand sub" -l capath -d 'Trust the certificates in this directory' -r -f -a "(__fish_complete_directories)"
complete -c rusquitto -n "__fish_rusquitto_using_subcommand sub" -l cert -d 'The client\'s certificate' -r -F
complete -c rusquitto -n "__fish_rusquitto_using_subcommand sub" -l key -d 'The client\'s private key; a passphrase is asked for, unless the next flag or RUSQUITTO_KEY_PASSWORD gives it' -r -F
complete -c rusquitto -n "__fish_rusquitto_using_subcommand sub" -l key-password-file -d 'Read the key\'s passphrase from the first line of this file' -r -F
complete -c rusquitto -n "__fish_rusquitto_using_subcommand sub" -l tls-alpn -d 'The application protocol to offer' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand sub" -l tls-version -d 'The oldest TLS version to accept [default: tlsv1.2]' -r -f -a "tlsv1.2\t''
tlsv1.3\t''"
complete -c rusquitto -n "__fish_rusquitto_using_subcommand sub" -l retained-only -d 'Print only retained messages, and exit after a live one; with --json, exit once they have all come'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand sub" -l remove-retained -d 'Delete each retained message that is printed from the broker'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand sub" -l retain-as-published -d 'Keep the publisher\'s retain flag on live messages'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand sub" -l no-local -d 'Leave out what this client id publishes itself'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand sub" -s E -d 'Exit once subscribed, as when setting up a session with -c'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand sub" -s v -l verbose -d 'Print the topic before the payload, as a terminal always has it'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand sub" -s N -d 'Print no newline after a message'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand sub" -s R -d 'Do not print retained messages'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand sub" -l pretty -d 'Spread the JSON of %j and %J over several lines'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand sub" -l json -d 'Print one JSON object a line: topic, qos, retain, payload or payload_base64, properties, time'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand sub" -s d -l debug -d 'Print a line for each packet; on stdout, as Mosquitto\'s clients do, unless that holds --json'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand sub" -l quiet -d 'Print no errors or notices; the exit status still tells'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand sub" -l help -d 'Print this help (-h is the host)'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand sub" -l version -d 'Print the version (-V is the protocol\'s)'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand sub" -l ws -d 'Connect over WebSocket, to the path /mqtt; the default port stays the same'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand sub" -l no-tls -d 'Use no TLS, whatever the port, the URL and the other flags say'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand sub" -s c -l disable-clean-session -d 'Resume the session of this client id, and have the broker keep it'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand sub" -l nodelay -d 'Accepted for Mosquitto\'s scripts; Nagle\'s algorithm is always off'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand sub" -l will-retain -d 'Have the will retained'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand sub" -l tls-use-os-certs -d 'Trust the system\'s certificates, also next to --cafile or --capath'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand sub" -l insecure -d 'Do not check the broker\'s certificate, so that anyone on the way can listen'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand req" -s e -d 'Where the reply comes [default: a topic made up under replies/]' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand req" -s W -d 'Exit with 27 after this long [default: wait for ever]' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand req" -s t -l topic -d 'The topic to publish to' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand req" -s m -l message -d 'Send this text' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand req" -s f -l file -d 'Send this file\'s content' -r -F
complete -c rusquitto -n "__fish_rusquitto_using_subcommand req" -s q -l qos -d '0: at most once, 1: at least once, 2: exactly once' -r -f -a "0\t''
1\t''
2\t''"
complete -c rusquitto -n "__fish_rusquitto_using_subcommand req" -l repeat -d 'Send the message this many times; lines are sent once' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand req" -l repeat-delay -d 'Wait this long between repeats' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand req" -l expiry -d 'Have the broker drop the message if it waits longer than this' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand req" -l content-type -d 'What the payload is, such as application/json' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand req" -l user-property -d 'A property of your own; may be repeated' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand req" -l response-topic -d 'Where a reply should go' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand req" -l correlation-data -d 'Comes back with the reply' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand req" -s F -d 'Print this for each message: %t topic, %p payload, %x %X as hex, %f %d as a float or double, %l length, %q QoS, %r retain, %m packet id, %j %J JSON, %I %U time, %A %C %D %E %F %P %R %S properties, @H and the like from strftime, \\n \\t \\0' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand req" -s M -l max-in-flight -d 'How many QoS 1 and 2 messages may be unacknowledged, if the broker allows as many [default: 1024]' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand req" -s o -d 'Take further flags from this file, one on each line, as in ~/.config/mosquitto_sub; the command line wins' -r -F
complete -c rusquitto -n "__fish_rusquitto_using_subcommand req" -l profile -d 'Take the connection\'s flags from this profile, or from none; flags beat it [default: RUSQUITTO_PROFILE, or the one of `rusquitto profile use`]' -r -f -a "(rusquitto profile list --names 2>/dev/null)"
complete -c rusquitto -n "__fish_rusquitto_using_subcommand req" -s h -l host -d 'The broker\'s name or address [default: localhost]' -r -f -a "(__fish_print_hostnames)"
complete -c rusquitto -n "__fish_rusquitto_using_subcommand req" -s p -l port -d 'The broker\'s port [default: 1883, or 8883 with TLS]' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand req" -s L -l url -d 'mqtt, mqtts, ws or wss://[USER[:PASSWORD]@]HOST[:PORT][/TOPIC]; without -L and -h, RUSQUITTO_URL is used' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand req" -l unix -d 'Connect to this Unix socket, in place of a host and a port' -r -F
complete -c rusquitto -n "__fish_rusquitto_using_subcommand req" -s A -d 'The local address to connect from' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand req" -s u -l username -d 'The user to log in as' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand req" -s P -l pw -l password -d 'The password; --password-file and RUSQUITTO_PASSWORD keep it out of the process list' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand req" -l password-file -d 'Read the password from the first line of this file' -r -F
complete -c rusquitto -n "__fish_rusquitto_using_subcommand req" -l auth-method -d 'Log in by MQTT 5\'s AUTH, with the password as the secret or the token; a change in --password-file is taken up without reconnecting' -r -f -a "scram-sha-256\t''
jwt\t''"
complete -c rusquitto -n "__fish_rusquitto_using_subcommand req" -s i -l id -d 'The client id [default: the broker assigns one]' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand req" -s I -l id-prefix -d 'Use this and the process id as the client id' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand req" -s k -l keepalive -d 'Seconds of silence before a ping; 0 for none' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand req" -s x -l session-expiry -d 'How long the broker keeps the session; -1 is for ever [default: 0, or for ever with -c]' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand req" -s V -l protocol-version -d 'The MQTT version [default: 5, or 311 if the broker refuses 5]' -r -f -a "31\t''
311\t''
5\t''"
complete -c rusquitto -n "__fish_rusquitto_using_subcommand req" -s D -l property -d 'Set an MQTT 5 property of connect, publish, subscribe, unsubscribe, disconnect or will; user-property takes a name and a value' -r -f -a "connect\t''
publish\t''
subscribe\t''
unsubscribe\t''
disconnect\t''
will\t''"
complete -c rusquitto -n "__fish_rusquitto_using_subcommand req" -l will-topic -d 'Where the broker publishes if the connection breaks' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand req" -l will-payload -d 'What it publishes [default: nothing]' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand req" -l will-qos -d 'The will\'s QoS' -r -f -a "0\t''
1\t''
2\t''"
complete -c rusquitto -n "__fish_rusquitto_using_subcommand req" -l cafile -d 'Trust the certificates in this PEM file [default: the system\'s]' -r -F
complete -c rusquitto -n "__fish_rusquitto_using_subcommand req" -l capath -d 'Trust the certificates in this directory' -r -f -a "(__fish_complete_directories)"
complete -c rusquitto -n "__fish_rusquitto_using_subcommand req" -l cert -d 'The client\'s certificate' -r -F
complete -c rusquitto -n "__fish_rusquitto_using_subcommand req" -l key -d 'The client\'s private key; a passphrase is asked for, unless the next flag or RUSQUITTO_KEY_PASSWORD gives it' -r -F
complete -c rusquitto -n "__fish_rusquitto_using_subcommand req" -l key-password-file -d 'Read the key\'s passphrase from the first line of this file' -r -F
complete -c rusquitto -n "__fish_rusquitto_using_subcommand req" -l tls-alpn -d 'The application protocol to offer' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand req" -l tls-version -d 'The oldest TLS version to accept [default: tlsv1.2]' -r -f -a "tlsv1.2\t''
tlsv1.3\t''"
complete -c rusquitto -n "__fish_rusquitto_using_subcommand req" -l retain-as-published -d 'Keep the publisher\'s retain flag on the reply'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand req" -s s -l stdin-file -d 'Send all of stdin as one message'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand req" -s l -l stdin-line -d 'Send each line of stdin as a message'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand req" -s n -l null-message -d 'Send an empty message; with -r, that deletes the retained one'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand req" -s r -l retain -d 'Have the broker keep the message for later subscribers'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand req" -s v -l verbose -d 'Print the topic before the payload, as a terminal always has it'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand req" -s N -d 'Print no newline after a message'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand req" -s R -d 'Do not print retained messages'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand req" -l pretty -d 'Spread the JSON of %j and %J over several lines'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand req" -l json -d 'Print one JSON object a line: topic, qos, retain, payload or payload_base64, properties, time'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand req" -s d -l debug -d 'Print a line for each packet; on stdout, as Mosquitto\'s clients do, unless that holds --json'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand req" -l quiet -d 'Print no errors or notices; the exit status still tells'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand req" -l help -d 'Print this help (-h is the host)'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand req" -l version -d 'Print the version (-V is the protocol\'s)'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand req" -l ws -d 'Connect over WebSocket, to the path /mqtt; the default port stays the same'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand req" -l no-tls -d 'Use no TLS, whatever the port, the URL and the other flags say'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand req" -s c -l disable-clean-session -d 'Resume the session of this client id, and have the broker keep it'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand req" -l nodelay -d 'Accepted for Mosquitto\'s scripts; Nagle\'s algorithm is always off'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand req" -l will-retain -d 'Have the will retained'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand req" -l tls-use-os-certs -d 'Trust the system\'s certificates, also next to --cafile or --capath'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand req" -l insecure -d 'Do not check the broker\'s certificate, so that anyone on the way can listen'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand bench" -l clients -d 'Publishers and subscribers together [default: 100]' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand bench" -l scenario -d 'Who sends to whom' -r -f -a "pairs\t'Each publisher sends to a subscriber of its own'
fan-out\t'One publisher sends to every subscriber, on one topic'
fan-in\t'Every publisher sends to one wildcard subscriber'
shared\t'The publishers send to one $share group, of a tenth of the clients'
connect\t'Every client connects once: connections a second, and time to CONNACK'
idle\t'Every client connects, subscribes and waits: memory and CPU at rest'"
complete -c rusquitto -n "__fish_rusquitto_using_subcommand bench" -l publishers -d 'How many of the clients publish [default: as the scenario has it]' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand bench" -s q -l qos -d 'The QoS of messages and subscriptions' -r -f -a "0\t''
1\t''
2\t''"
complete -c rusquitto -n "__fish_rusquitto_using_subcommand bench" -l size -d 'The payload\'s size, at least 16' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand bench" -s f -l payload-file -l file -d 'Send this file\'s content; MQTT 3 has to put 16 bytes before it' -r -F
complete -c rusquitto -n "__fish_rusquitto_using_subcommand bench" -l rate -d 'Messages a second over all publishers, or connections in connect and idle [default: one per publisher]' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand bench" -l window -d 'Messages that a publisher may have under way [default: 16 with --rate max], or handshakes in connect and idle [default: 100]' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand bench" -l duration -d 'How long to measure, after a warm-up of a tenth of that and at most 1 s' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand bench" -l cores -d 'Threads that make the load [default: all CPUs, or half when the broker is on this machine]' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand bench" -s t -l topic -d 'The first levels of every topic, or with %i the whole [default: bench]' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand bench" -l topics -d 'Spread the messages over this many topics in all [default: one per publisher]' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand bench" -l first-number -d 'What %i is for the first client; the publishers come before the subscribers' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand bench" -l sub-url -d 'Connect the subscribers here, as its user if it names one; may be repeated' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand bench" -l io -d 'What drives bench\'s own sockets' -r -f -a "auto\t'io_uring where it works, and otherwise epoll'
uring\t'io_uring, or an error that says why not'
epoll\t'epoll'"
complete -c rusquitto -n "__fish_rusquitto_using_subcommand bench" -l broker-pid -d 'Also report this process\'s CPU time per delivery and memory per client' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand bench" -l compare -d 'Show the change from the run that --json wrote to this file' -r -F
complete -c rusquitto -n "__fish_rusquitto_using_subcommand bench" -l hgrm -d 'Write the latency distribution in HdrHistogram\'s format' -r -F
complete -c rusquitto -n "__fish_rusquitto_using_subcommand bench" -l html -d 'Write a self-contained page with charts' -r -F
complete -c rusquitto -n "__fish_rusquitto_using_subcommand bench" -l profile -d 'Take the connection\'s flags from this profile, or from none; flags beat it [default: RUSQUITTO_PROFILE, or the one of `rusquitto profile use`]' -r -f -a "(rusquitto profile list --names 2>/dev/null)"
complete -c rusquitto -n "__fish_rusquitto_using_subcommand bench" -s h -l host -d 'The broker\'s name or address [default: localhost]' -r -f -a "(__fish_print_hostnames)"
complete -c rusquitto -n "__fish_rusquitto_using_subcommand bench" -s p -l port -d 'The broker\'s port [default: 1883, or 8883 with TLS]' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand bench" -l unix -d 'Connect to this Unix socket, in place of a host and a port' -r -F
complete -c rusquitto -n "__fish_rusquitto_using_subcommand bench" -s A -d 'The local address to connect from' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand bench" -s u -l username -d 'The user to log in as' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand bench" -s P -l pw -l password -d 'The password; --password-file and RUSQUITTO_PASSWORD keep it out of the process list' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand bench" -l password-file -d 'Read the password from the first line of this file' -r -F
complete -c rusquitto -n "__fish_rusquitto_using_subcommand bench" -l auth-method -d 'Log in by MQTT 5\'s AUTH, with the password as the secret or the token; a change in --password-file is taken up without reconnecting' -r -f -a "scram-sha-256\t''
jwt\t''"
complete -c rusquitto -n "__fish_rusquitto_using_subcommand bench" -s I -l id-prefix -d 'Use this and the process id as the client id' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand bench" -s k -l keepalive -d 'Seconds of silence before a ping; 0 for none' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand bench" -s x -l session-expiry -d 'How long the broker keeps the session; -1 is for ever [default: 0, or for ever with -c]' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand bench" -s V -l protocol-version -d 'The MQTT version [default: 5, or 311 if the broker refuses 5]' -r -f -a "31\t''
311\t''
5\t''"
complete -c rusquitto -n "__fish_rusquitto_using_subcommand bench" -l will-topic -d 'Where the broker publishes if the connection breaks' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand bench" -l will-payload -d 'What it publishes [default: nothing]' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand bench" -l will-qos -d 'The will\'s QoS' -r -f -a "0\t''
1\t''
2\t''"
complete -c rusquitto -n "__fish_rusquitto_using_subcommand bench" -l cafile -d 'Trust the certificates in this PEM file [default: the system\'s]' -r -F
complete -c rusquitto -n "__fish_rusquitto_using_subcommand bench" -l capath -d 'Trust the certificates in this directory' -r -f -a "(__fish_complete_directories)"
complete -c rusquitto -n "__fish_rusquitto_using_subcommand bench" -l cert -d 'The client\'s certificate' -r -F
complete -c rusquitto -n "__fish_rusquitto_using_subcommand bench" -l key -d 'The client\'s private key; a passphrase is asked for, unless the next flag or RUSQUITTO_KEY_PASSWORD gives it' -r -F
complete -c rusquitto -n "__fish_rusquitto_using_subcommand bench" -l key-password-file -d 'Read the key\'s passphrase from the first line of this file' -r -F
complete -c rusquitto -n "__fish_rusquitto_using_subcommand bench" -l tls-alpn -d 'The application protocol to offer' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand bench" -l tls-version -d 'The oldest TLS version to accept [default: tlsv1.2]' -r -f -a "tlsv1.2\t''
tlsv1.3\t''"
complete -c rusquitto -n "__fish_rusquitto_using_subcommand bench" -s i -l id -d 'The start of every client id, or with %i the whole [default: bench]' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand bench" -s L -l url -d 'mqtt, mqtts, ws or wss://[USER[:PASSWORD]@]HOST[:PORT][/TOPIC]; repeat it to spread the clients over several brokers, with the two of a pair on different ones' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand bench" -s D -l property -d 'Set an MQTT 5 property of connect or will' -r -f -a "connect\t''
publish\t''
subscribe\t''
unsubscribe\t''
disconnect\t''
will\t''"
complete -c rusquitto -n "__fish_rusquitto_using_subcommand bench" -s r -l retain -d 'Have the messages retained; they stay on the broker'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand bench" -l persistent -d 'Use sessions that outlive their connections; they are removed at the end'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand bench" -l embedded -d 'Start a rusquitto broker for the run, on a free port'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand bench" -l json -d 'Print one JSON object instead of text'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand bench" -l quiet -d 'Show no progress and no warnings'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand bench" -l help -d 'Print help'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand bench" -l ws -d 'Connect over WebSocket, to the path /mqtt; the default port stays the same'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand bench" -l no-tls -d 'Use no TLS, whatever the port, the URL and the other flags say'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand bench" -s c -l disable-clean-session -d 'Resume the session of this client id, and have the broker keep it'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand bench" -l nodelay -d 'Accepted for Mosquitto\'s scripts; Nagle\'s algorithm is always off'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand bench" -l will-retain -d 'Have the will retained'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand bench" -l tls-use-os-certs -d 'Trust the system\'s certificates, also next to --cafile or --capath'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand bench" -l insecure -d 'Do not check the broker\'s certificate, so that anyone on the way can listen'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand profile; and not __fish_seen_subcommand_from add list remove use" -s h -l help -d 'Print help'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand profile; and not __fish_seen_subcommand_from add list remove use" -f -a "add" -d 'Save these flags, in place of any profile of that name'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand profile; and not __fish_seen_subcommand_from add list remove use" -f -a "list" -d 'Show the profiles, without their passwords'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand profile; and not __fish_seen_subcommand_from add list remove use" -f -a "remove" -d 'Delete a profile'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand profile; and not __fish_seen_subcommand_from add list remove use" -f -a "use" -d 'Choose the profile of commands that name neither a profile nor a broker'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand profile; and __fish_seen_subcommand_from add" -s h -l host -d 'The broker\'s name or address [default: localhost]' -r -f -a "(__fish_print_hostnames)"
complete -c rusquitto -n "__fish_rusquitto_using_subcommand profile; and __fish_seen_subcommand_from add" -s p -l port -d 'The broker\'s port [default: 1883, or 8883 with TLS]' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand profile; and __fish_seen_subcommand_from add" -s L -l url -d 'mqtt, mqtts, ws or wss://[USER[:PASSWORD]@]HOST[:PORT][/TOPIC]; without -L and -h, RUSQUITTO_URL is used' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand profile; and __fish_seen_subcommand_from add" -l unix -d 'Connect to this Unix socket, in place of a host and a port' -r -F
complete -c rusquitto -n "__fish_rusquitto_using_subcommand profile; and __fish_seen_subcommand_from add" -s A -d 'The local address to connect from' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand profile; and __fish_seen_subcommand_from add" -s u -l username -d 'The user to log in as' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand profile; and __fish_seen_subcommand_from add" -s P -l pw -l password -d 'The password; --password-file and RUSQUITTO_PASSWORD keep it out of the process list' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand profile; and __fish_seen_subcommand_from add" -l password-file -d 'Read the password from the first line of this file' -r -F
complete -c rusquitto -n "__fish_rusquitto_using_subcommand profile; and __fish_seen_subcommand_from add" -l auth-method -d 'Log in by MQTT 5\'s AUTH, with the password as the secret or the token; a change in --password-file is taken up without reconnecting' -r -f -a "scram-sha-256\t''
jwt\t''"
complete -c rusquitto -n "__fish_rusquitto_using_subcommand profile; and __fish_seen_subcommand_from add" -s i -l id -d 'The client id [default: the broker assigns one]' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand profile; and __fish_seen_subcommand_from add" -s I -l id-prefix -d 'Use this and the process id as the client id' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand profile; and __fish_seen_subcommand_from add" -s k -l keepalive -d 'Seconds of silence before a ping; 0 for none' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand profile; and __fish_seen_subcommand_from add" -s x -l session-expiry -d 'How long the broker keeps the session; -1 is for ever [default: 0, or for ever with -c]' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand profile; and __fish_seen_subcommand_from add" -s V -l protocol-version -d 'The MQTT version [default: 5, or 311 if the broker refuses 5]' -r -f -a "31\t''
311\t''
5\t''"
complete -c rusquitto -n "__fish_rusquitto_using_subcommand profile; and __fish_seen_subcommand_from add" -s D -l property -d 'Set an MQTT 5 property of connect, publish, subscribe, unsubscribe, disconnect or will; user-property takes a name and a value' -r -f -a "connect\t''
publish\t''
subscribe\t''
unsubscribe\t''
disconnect\t''
will\t''"
complete -c rusquitto -n "__fish_rusquitto_using_subcommand profile; and __fish_seen_subcommand_from add" -l will-topic -d 'Where the broker publishes if the connection breaks' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand profile; and __fish_seen_subcommand_from add" -l will-payload -d 'What it publishes [default: nothing]' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand profile; and __fish_seen_subcommand_from add" -l will-qos -d 'The will\'s QoS' -r -f -a "0\t''
1\t''
2\t''"
complete -c rusquitto -n "__fish_rusquitto_using_subcommand profile; and __fish_seen_subcommand_from add" -l cafile -d 'Trust the certificates in this PEM file [default: the system\'s]' -r -F
complete -c rusquitto -n "__fish_rusquitto_using_subcommand profile; and __fish_seen_subcommand_from add" -l capath -d 'Trust the certificates in this directory' -r -f -a "(__fish_complete_directories)"
complete -c rusquitto -n "__fish_rusquitto_using_subcommand profile; and __fish_seen_subcommand_from add" -l cert -d 'The client\'s certificate' -r -F
complete -c rusquitto -n "__fish_rusquitto_using_subcommand profile; and __fish_seen_subcommand_from add" -l key -d 'The client\'s private key; a passphrase is asked for, unless the next flag or RUSQUITTO_KEY_PASSWORD gives it' -r -F
complete -c rusquitto -n "__fish_rusquitto_using_subcommand profile; and __fish_seen_subcommand_from add" -l key-password-file -d 'Read the key\'s passphrase from the first line of this file' -r -F
complete -c rusquitto -n "__fish_rusquitto_using_subcommand profile; and __fish_seen_subcommand_from add" -l tls-alpn -d 'The application protocol to offer' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand profile; and __fish_seen_subcommand_from add" -l tls-version -d 'The oldest TLS version to accept [default: tlsv1.2]' -r -f -a "tlsv1.2\t''
tlsv1.3\t''"
complete -c rusquitto -n "__fish_rusquitto_using_subcommand profile; and __fish_seen_subcommand_from add" -l api -d 'The broker\'s [http] listener; one on this machine needs none' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand profile; and __fish_seen_subcommand_from add" -l token-file -d 'Read the token for --api from this file' -r -F
complete -c rusquitto -n "__fish_rusquitto_using_subcommand profile; and __fish_seen_subcommand_from add" -l ask-password -d 'Ask for the password and save it, which keeps it out of the shell\'s history'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand profile; and __fish_seen_subcommand_from add" -l help -d 'Print this help (-h is the host)'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand profile; and __fish_seen_subcommand_from add" -l ws -d 'Connect over WebSocket, to the path /mqtt; the default port stays the same'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand profile; and __fish_seen_subcommand_from add" -l no-tls -d 'Use no TLS, whatever the port, the URL and the other flags say'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand profile; and __fish_seen_subcommand_from add" -s c -l disable-clean-session -d 'Resume the session of this client id, and have the broker keep it'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand profile; and __fish_seen_subcommand_from add" -l nodelay -d 'Accepted for Mosquitto\'s scripts; Nagle\'s algorithm is always off'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand profile; and __fish_seen_subcommand_from add" -l will-retain -d 'Have the will retained'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand profile; and __fish_seen_subcommand_from add" -l tls-use-os-certs -d 'Trust the system\'s certificates, also next to --cafile or --capath'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand profile; and __fish_seen_subcommand_from add" -l insecure -d 'Do not check the broker\'s certificate, so that anyone on the way can listen'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand profile; and __fish_seen_subcommand_from list" -l names -d 'Print only the names'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand profile; and __fish_seen_subcommand_from list" -l json -d 'Print JSON instead of a table'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand profile; and __fish_seen_subcommand_from list" -s h -l help -d 'Print help'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand profile; and __fish_seen_subcommand_from remove" -s h -l help -d 'Print help'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand profile; and __fish_seen_subcommand_from use" -s h -l help -d 'Print help'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand passwd" -s H -l hash -d 'The kind of hash [default: argon2id]' -r -f -a "argon2id\t''
sha512-pbkdf2\t''
scram-sha-256\t''"
complete -c rusquitto -n "__fish_rusquitto_using_subcommand passwd" -s I -l iterations -d 'Iterations of sha512-pbkdf2, which this flag selects, or of scram-sha-256 [default: 1000, or 4096]' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand passwd" -s b -l batch -d 'Take the password from the command line, where other users can see it'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand passwd" -s c -l create -d 'Start a new file, dropping every user of an existing one'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand passwd" -s D -l delete -d 'Delete the user'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand passwd" -s U -l upgrade -d 'Hash the plain passwords in a file of USER:PASSWORD lines'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand passwd" -l hex-is-plain -d 'With -U: a line of only hex digits is a plain password too, and not a digest'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand passwd" -s h -l help -d 'Print help'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and not __fish_seen_subcommand_from status clients client kick forget trace topics groups bridges nodes realms realm reload drain backup help" -s p -l port -d 'The MQTT port of a broker on this machine [default: 1883]' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and not __fish_seen_subcommand_from status clients client kick forget trace topics groups bridges nodes realms realm reload drain backup help" -l api -d 'The [http] listener of a broker elsewhere; without -p and --api, RUSQUITTO_API is used' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and not __fish_seen_subcommand_from status clients client kick forget trace topics groups bridges nodes realms realm reload drain backup help" -l token-file -d 'Read the token for --api from this file [default: RUSQUITTO_TOKEN]' -r -F
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and not __fish_seen_subcommand_from status clients client kick forget trace topics groups bridges nodes realms realm reload drain backup help" -l cafile -d 'For an https --api, trust the certificates in this PEM file [default: the system\'s]' -r -F
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and not __fish_seen_subcommand_from status clients client kick forget trace topics groups bridges nodes realms realm reload drain backup help" -l profile -d 'Take the connection\'s flags from this profile, or from none; flags beat it [default: RUSQUITTO_PROFILE, or the one of `rusquitto profile use`]' -r -f -a "(rusquitto profile list --names 2>/dev/null)"
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and not __fish_seen_subcommand_from status clients client kick forget trace topics groups bridges nodes realms realm reload drain backup help" -l json -d 'Print the API\'s JSON instead of a table'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and not __fish_seen_subcommand_from status clients client kick forget trace topics groups bridges nodes realms realm reload drain backup help" -s h -l help -d 'Print help'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and not __fish_seen_subcommand_from status clients client kick forget trace topics groups bridges nodes realms realm reload drain backup help" -f -a "status" -d 'Show clients, traffic, queues, drops and each shard\'s delay'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and not __fish_seen_subcommand_from status clients client kick forget trace topics groups bridges nodes realms realm reload drain backup help" -f -a "clients" -d 'List the sessions, connected or not'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and not __fish_seen_subcommand_from status clients client kick forget trace topics groups bridges nodes realms realm reload drain backup help" -f -a "client" -d 'Show a client\'s address, user, subscriptions, queue and drops, and why it last disconnected'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and not __fish_seen_subcommand_from status clients client kick forget trace topics groups bridges nodes realms realm reload drain backup help" -f -a "kick" -d 'Close a client\'s connection; its will is published, and it may connect again'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and not __fish_seen_subcommand_from status clients client kick forget trace topics groups bridges nodes realms realm reload drain backup help" -f -a "forget" -d 'Close a client\'s connection and delete its session, with its subscriptions and queue'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and not __fish_seen_subcommand_from status clients client kick forget trace topics groups bridges nodes realms realm reload drain backup help" -f -a "trace" -d 'Follow a client or a filter live: packets, refusals and each message\'s fate'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and not __fish_seen_subcommand_from status clients client kick forget trace topics groups bridges nodes realms realm reload drain backup help" -f -a "topics" -d 'Show the tree of topics, or find and clear stale retained messages'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and not __fish_seen_subcommand_from status clients client kick forget trace topics groups bridges nodes realms realm reload drain backup help" -f -a "groups" -d 'List the shared groups, with their members and backlogs'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and not __fish_seen_subcommand_from status clients client kick forget trace topics groups bridges nodes realms realm reload drain backup help" -f -a "bridges" -d 'List the bridges and webhooks, each with its state, backlog and last error'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and not __fish_seen_subcommand_from status clients client kick forget trace topics groups bridges nodes realms realm reload drain backup help" -f -a "nodes" -d 'List the nodes of the cluster, and those that have gone'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and not __fish_seen_subcommand_from status clients client kick forget trace topics groups bridges nodes realms realm reload drain backup help" -f -a "realms" -d 'List the realms in use'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and not __fish_seen_subcommand_from status clients client kick forget trace topics groups bridges nodes realms realm reload drain backup help" -f -a "realm" -d 'Make, renew or delete a realm'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and not __fish_seen_subcommand_from status clients client kick forget trace topics groups bridges nodes realms realm reload drain backup help" -f -a "reload" -d 'Read the settings again, and say whether they were taken'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and not __fish_seen_subcommand_from status clients client kick forget trace topics groups bridges nodes realms realm reload drain backup help" -f -a "drain" -d 'Stop being ready, refuse new clients, and disconnect the others at an even pace'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and not __fish_seen_subcommand_from status clients client kick forget trace topics groups bridges nodes realms realm reload drain backup help" -f -a "backup" -d 'Write a consistent copy of the store'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and not __fish_seen_subcommand_from status clients client kick forget trace topics groups bridges nodes realms realm reload drain backup help" -f -a "help" -d 'Print this message or the help of the given subcommand(s)'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from status" -s p -l port -d 'The MQTT port of a broker on this machine [default: 1883]' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from status" -l api -d 'The [http] listener of a broker elsewhere; without -p and --api, RUSQUITTO_API is used' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from status" -l token-file -d 'Read the token for --api from this file [default: RUSQUITTO_TOKEN]' -r -F
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from status" -l cafile -d 'For an https --api, trust the certificates in this PEM file [default: the system\'s]' -r -F
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from status" -l profile -d 'Take the connection\'s flags from this profile, or from none; flags beat it [default: RUSQUITTO_PROFILE, or the one of `rusquitto profile use`]' -r -f -a "(rusquitto profile list --names 2>/dev/null)"
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from status" -l json -d 'Print the API\'s JSON instead of a table'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from status" -s h -l help -d 'Print help'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from clients" -l realm -d 'Only those in this realm' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from clients" -s u -l user -d 'Only those of this user' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from clients" -l prefix -d 'Only those whose id begins with this' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from clients" -l listener -d 'Only those that came in by the listener of this name' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from clients" -s p -l port -d 'The MQTT port of a broker on this machine [default: 1883]' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from clients" -l api -d 'The [http] listener of a broker elsewhere; without -p and --api, RUSQUITTO_API is used' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from clients" -l token-file -d 'Read the token for --api from this file [default: RUSQUITTO_TOKEN]' -r -F
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from clients" -l cafile -d 'For an https --api, trust the certificates in this PEM file [default: the system\'s]' -r -F
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from clients" -l profile -d 'Take the connection\'s flags from this profile, or from none; flags beat it [default: RUSQUITTO_PROFILE, or the one of `rusquitto profile use`]' -r -f -a "(rusquitto profile list --names 2>/dev/null)"
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from clients" -l connected -d 'Only those that are connected'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from clients" -l offline -d 'Only those that are not'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from clients" -l json -d 'Print the API\'s JSON instead of a table'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from clients" -s h -l help -d 'Print help'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from client" -l realm -d 'The client\'s realm [default: default]' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from client" -s p -l port -d 'The MQTT port of a broker on this machine [default: 1883]' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from client" -l api -d 'The [http] listener of a broker elsewhere; without -p and --api, RUSQUITTO_API is used' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from client" -l token-file -d 'Read the token for --api from this file [default: RUSQUITTO_TOKEN]' -r -F
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from client" -l cafile -d 'For an https --api, trust the certificates in this PEM file [default: the system\'s]' -r -F
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from client" -l profile -d 'Take the connection\'s flags from this profile, or from none; flags beat it [default: RUSQUITTO_PROFILE, or the one of `rusquitto profile use`]' -r -f -a "(rusquitto profile list --names 2>/dev/null)"
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from client" -l json -d 'Print the API\'s JSON instead of a table'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from client" -s h -l help -d 'Print help'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from kick" -l realm -d 'The client\'s realm [default: default]' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from kick" -s p -l port -d 'The MQTT port of a broker on this machine [default: 1883]' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from kick" -l api -d 'The [http] listener of a broker elsewhere; without -p and --api, RUSQUITTO_API is used' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from kick" -l token-file -d 'Read the token for --api from this file [default: RUSQUITTO_TOKEN]' -r -F
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from kick" -l cafile -d 'For an https --api, trust the certificates in this PEM file [default: the system\'s]' -r -F
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from kick" -l profile -d 'Take the connection\'s flags from this profile, or from none; flags beat it [default: RUSQUITTO_PROFILE, or the one of `rusquitto profile use`]' -r -f -a "(rusquitto profile list --names 2>/dev/null)"
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from kick" -l json -d 'Print the API\'s JSON instead of a table'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from kick" -s h -l help -d 'Print help'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from forget" -l realm -d 'The client\'s realm [default: default]' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from forget" -s p -l port -d 'The MQTT port of a broker on this machine [default: 1883]' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from forget" -l api -d 'The [http] listener of a broker elsewhere; without -p and --api, RUSQUITTO_API is used' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from forget" -l token-file -d 'Read the token for --api from this file [default: RUSQUITTO_TOKEN]' -r -F
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from forget" -l cafile -d 'For an https --api, trust the certificates in this PEM file [default: the system\'s]' -r -F
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from forget" -l profile -d 'Take the connection\'s flags from this profile, or from none; flags beat it [default: RUSQUITTO_PROFILE, or the one of `rusquitto profile use`]' -r -f -a "(rusquitto profile list --names 2>/dev/null)"
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from forget" -l json -d 'Print the API\'s JSON instead of a table'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from forget" -s h -l help -d 'Print help'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from trace" -l client -d 'Only this client; it need not be connected yet' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from trace" -s t -l topic -d 'Only the messages whose topic matches this' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from trace" -l realm -d 'Only in this realm [default: all]' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from trace" -s p -l port -d 'The MQTT port of a broker on this machine [default: 1883]' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from trace" -l api -d 'The [http] listener of a broker elsewhere; without -p and --api, RUSQUITTO_API is used' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from trace" -l token-file -d 'Read the token for --api from this file [default: RUSQUITTO_TOKEN]' -r -F
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from trace" -l cafile -d 'For an https --api, trust the certificates in this PEM file [default: the system\'s]' -r -F
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from trace" -l profile -d 'Take the connection\'s flags from this profile, or from none; flags beat it [default: RUSQUITTO_PROFILE, or the one of `rusquitto profile use`]' -r -f -a "(rusquitto profile list --names 2>/dev/null)"
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from trace" -l payloads -d 'Also show each payload, up to 4 KiB'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from trace" -l json -d 'Print the API\'s JSON instead of a table'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from trace" -s h -l help -d 'Print help'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from topics" -l older-than -d 'Only the retained messages that are at least this old' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from topics" -l from -d 'Only what this client id has published' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from topics" -l realm -d 'The realm [default: default]' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from topics" -s p -l port -d 'The MQTT port of a broker on this machine [default: 1883]' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from topics" -l api -d 'The [http] listener of a broker elsewhere; without -p and --api, RUSQUITTO_API is used' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from topics" -l token-file -d 'Read the token for --api from this file [default: RUSQUITTO_TOKEN]' -r -F
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from topics" -l cafile -d 'For an https --api, trust the certificates in this PEM file [default: the system\'s]' -r -F
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from topics" -l profile -d 'Take the connection\'s flags from this profile, or from none; flags beat it [default: RUSQUITTO_PROFILE, or the one of `rusquitto profile use`]' -r -f -a "(rusquitto profile list --names 2>/dev/null)"
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from topics" -l clear -d 'List the retained messages among them, and delete those once that is confirmed'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from topics" -s y -l yes -d 'Confirm it now'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from topics" -l json -d 'Print the API\'s JSON instead of a table'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from topics" -s h -l help -d 'Print help'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from groups" -l realm -d 'Only those in this realm' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from groups" -s p -l port -d 'The MQTT port of a broker on this machine [default: 1883]' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from groups" -l api -d 'The [http] listener of a broker elsewhere; without -p and --api, RUSQUITTO_API is used' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from groups" -l token-file -d 'Read the token for --api from this file [default: RUSQUITTO_TOKEN]' -r -F
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from groups" -l cafile -d 'For an https --api, trust the certificates in this PEM file [default: the system\'s]' -r -F
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from groups" -l profile -d 'Take the connection\'s flags from this profile, or from none; flags beat it [default: RUSQUITTO_PROFILE, or the one of `rusquitto profile use`]' -r -f -a "(rusquitto profile list --names 2>/dev/null)"
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from groups" -l json -d 'Print the API\'s JSON instead of a table'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from groups" -s h -l help -d 'Print help'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from bridges" -s p -l port -d 'The MQTT port of a broker on this machine [default: 1883]' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from bridges" -l api -d 'The [http] listener of a broker elsewhere; without -p and --api, RUSQUITTO_API is used' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from bridges" -l token-file -d 'Read the token for --api from this file [default: RUSQUITTO_TOKEN]' -r -F
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from bridges" -l cafile -d 'For an https --api, trust the certificates in this PEM file [default: the system\'s]' -r -F
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from bridges" -l profile -d 'Take the connection\'s flags from this profile, or from none; flags beat it [default: RUSQUITTO_PROFILE, or the one of `rusquitto profile use`]' -r -f -a "(rusquitto profile list --names 2>/dev/null)"
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from bridges" -l json -d 'Print the API\'s JSON instead of a table'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from bridges" -s h -l help -d 'Print help'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from nodes" -s p -l port -d 'The MQTT port of a broker on this machine [default: 1883]' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from nodes" -l api -d 'The [http] listener of a broker elsewhere; without -p and --api, RUSQUITTO_API is used' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from nodes" -l token-file -d 'Read the token for --api from this file [default: RUSQUITTO_TOKEN]' -r -F
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from nodes" -l cafile -d 'For an https --api, trust the certificates in this PEM file [default: the system\'s]' -r -F
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from nodes" -l profile -d 'Take the connection\'s flags from this profile, or from none; flags beat it [default: RUSQUITTO_PROFILE, or the one of `rusquitto profile use`]' -r -f -a "(rusquitto profile list --names 2>/dev/null)"
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from nodes" -l json -d 'Print the API\'s JSON instead of a table'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from nodes" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from realms" -s p -l port -d 'The MQTT port of a broker on this machine [default: 1883]' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from realms" -l api -d 'The [http] listener of a broker elsewhere; without -p and --api, RUSQUITTO_API is used' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from realms" -l token-file -d 'Read the token for --api from this file [default: RUSQUITTO_TOKEN]' -r -F
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from realms" -l cafile -d 'For an https --api, trust the certificates in this PEM file [default: the system\'s]' -r -F
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from realms" -l profile -d 'Take the connection\'s flags from this profile, or from none; flags beat it [default: RUSQUITTO_PROFILE, or the one of `rusquitto profile use`]' -r -f -a "(rusquitto profile list --names 2>/dev/null)"
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from realms" -l json -d 'Print the API\'s JSON instead of a table'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from realms" -s h -l help -d 'Print help'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from realm" -s p -l port -d 'The MQTT port of a broker on this machine [default: 1883]' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from realm" -l api -d 'The [http] listener of a broker elsewhere; without -p and --api, RUSQUITTO_API is used' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from realm" -l token-file -d 'Read the token for --api from this file [default: RUSQUITTO_TOKEN]' -r -F
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from realm" -l cafile -d 'For an https --api, trust the certificates in this PEM file [default: the system\'s]' -r -F
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from realm" -l profile -d 'Take the connection\'s flags from this profile, or from none; flags beat it [default: RUSQUITTO_PROFILE, or the one of `rusquitto profile use`]' -r -f -a "(rusquitto profile list --names 2>/dev/null)"
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from realm" -l json -d 'Print the API\'s JSON instead of a table'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from realm" -s h -l help -d 'Print help'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from realm" -f -a "create" -d 'Make a realm, or renew one'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from realm" -f -a "delete" -d 'Disconnect a realm\'s clients and delete all that it holds'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from realm" -f -a "help" -d 'Print this message or the help of the given subcommand(s)'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from reload" -s p -l port -d 'The MQTT port of a broker on this machine [default: 1883]' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from reload" -l api -d 'The [http] listener of a broker elsewhere; without -p and --api, RUSQUITTO_API is used' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from reload" -l token-file -d 'Read the token for --api from this file [default: RUSQUITTO_TOKEN]' -r -F
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from reload" -l cafile -d 'For an https --api, trust the certificates in this PEM file [default: the system\'s]' -r -F
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from reload" -l profile -d 'Take the connection\'s flags from this profile, or from none; flags beat it [default: RUSQUITTO_PROFILE, or the one of `rusquitto profile use`]' -r -f -a "(rusquitto profile list --names 2>/dev/null)"
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from reload" -l dry-run -d 'Say whom the files on disk would disconnect or cut off, and change nothing'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from reload" -l json -d 'Print the API\'s JSON instead of a table'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from reload" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from drain" -l over -d 'How long it takes to disconnect them all, up to a day [default: 30s]' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from drain" -s p -l port -d 'The MQTT port of a broker on this machine [default: 1883]' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from drain" -l api -d 'The [http] listener of a broker elsewhere; without -p and --api, RUSQUITTO_API is used' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from drain" -l token-file -d 'Read the token for --api from this file [default: RUSQUITTO_TOKEN]' -r -F
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from drain" -l cafile -d 'For an https --api, trust the certificates in this PEM file [default: the system\'s]' -r -F
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from drain" -l profile -d 'Take the connection\'s flags from this profile, or from none; flags beat it [default: RUSQUITTO_PROFILE, or the one of `rusquitto profile use`]' -r -f -a "(rusquitto profile list --names 2>/dev/null)"
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from drain" -l wait -d 'Return only when the last client has gone'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from drain" -l cancel -d 'End a drain, and be ready again'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from drain" -l json -d 'Print the API\'s JSON instead of a table'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from drain" -s h -l help -d 'Print help'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from backup" -s p -l port -d 'The MQTT port of a broker on this machine [default: 1883]' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from backup" -l api -d 'The [http] listener of a broker elsewhere; without -p and --api, RUSQUITTO_API is used' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from backup" -l token-file -d 'Read the token for --api from this file [default: RUSQUITTO_TOKEN]' -r -F
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from backup" -l cafile -d 'For an https --api, trust the certificates in this PEM file [default: the system\'s]' -r -F
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from backup" -l profile -d 'Take the connection\'s flags from this profile, or from none; flags beat it [default: RUSQUITTO_PROFILE, or the one of `rusquitto profile use`]' -r -f -a "(rusquitto profile list --names 2>/dev/null)"
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from backup" -l json -d 'Print the API\'s JSON instead of a table'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from backup" -s h -l help -d 'Print help'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from help" -f -a "status" -d 'Show clients, traffic, queues, drops and each shard\'s delay'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from help" -f -a "clients" -d 'List the sessions, connected or not'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from help" -f -a "client" -d 'Show a client\'s address, user, subscriptions, queue and drops, and why it last disconnected'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from help" -f -a "kick" -d 'Close a client\'s connection; its will is published, and it may connect again'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from help" -f -a "forget" -d 'Close a client\'s connection and delete its session, with its subscriptions and queue'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from help" -f -a "trace" -d 'Follow a client or a filter live: packets, refusals and each message\'s fate'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from help" -f -a "topics" -d 'Show the tree of topics, or find and clear stale retained messages'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from help" -f -a "groups" -d 'List the shared groups, with their members and backlogs'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from help" -f -a "bridges" -d 'List the bridges and webhooks, each with its state, backlog and last error'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from help" -f -a "nodes" -d 'List the nodes of the cluster, and those that have gone'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from help" -f -a "realms" -d 'List the realms in use'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from help" -f -a "realm" -d 'Make, renew or delete a realm'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from help" -f -a "reload" -d 'Read the settings again, and say whether they were taken'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from help" -f -a "drain" -d 'Stop being ready, refuse new clients, and disconnect the others at an even pace'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from help" -f -a "backup" -d 'Write a consistent copy of the store'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand ctl; and __fish_seen_subcommand_from help" -f -a "help" -d 'Print this message or the help of the given subcommand(s)'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand why" -s t -l topic -d 'The topic that the message is published to; for the past, it may be a filter' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand why" -l from -d 'The publisher\'s client id; it may have left a short while ago' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand why" -l to -d 'The client id of the subscriber that should get it' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand why" -s q -l qos -d 'The QoS that it is published at [default: the highest allowed]' -r -f -a "0\t''
1\t''
2\t''"
complete -c rusquitto -n "__fish_rusquitto_using_subcommand why" -l realm -d 'The realm that it is published in [default: that of --from, of --to, or default]' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand why" -l since -d 'Tell what did happen from then on: 2h, 14:02, "yesterday 14:02" or a date, in the local zone' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand why" -l until -d 'And only until then' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand why" -l at -d 'Tell what did happen within two minutes of that time' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand why" -l limit -d 'How many messages to tell of, of the newest [default: 1000]' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand why" -s p -l port -d 'The MQTT port of a broker on this machine [default: 1883]' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand why" -l api -d 'The [http] listener of a broker elsewhere; without -p and --api, RUSQUITTO_API is used' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand why" -l token-file -d 'Read the token for --api from this file [default: RUSQUITTO_TOKEN]' -r -F
complete -c rusquitto -n "__fish_rusquitto_using_subcommand why" -l cafile -d 'For an https --api, trust the certificates in this PEM file [default: the system\'s]' -r -F
complete -c rusquitto -n "__fish_rusquitto_using_subcommand why" -l profile -d 'Take the connection\'s flags from this profile, or from none; flags beat it [default: RUSQUITTO_PROFILE, or the one of `rusquitto profile use`]' -r -f -a "(rusquitto profile list --names 2>/dev/null)"
complete -c rusquitto -n "__fish_rusquitto_using_subcommand why" -l json -d 'Print the API\'s JSON instead of a table'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand why" -s h -l help -d 'Print help'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand dashboard" -s p -l port -d 'The MQTT port of a broker on this machine' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand dashboard" -l listen -d 'Serve the page on this port of 127.0.0.1 [default: a free one]' -r -f
complete -c rusquitto -n "__fish_rusquitto_using_subcommand dashboard" -l read-only -d 'Refuse whatever would change something'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand dashboard" -s h -l help -d 'Print help'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand completions; and not __fish_seen_subcommand_from bash zsh fish install write man" -s h -l help -d 'Print help'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand completions; and not __fish_seen_subcommand_from bash zsh fish install write man" -f -a "bash" -d 'Print the script for bash'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand completions; and not __fish_seen_subcommand_from bash zsh fish install write man" -f -a "zsh" -d 'Print the script for zsh'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand completions; and not __fish_seen_subcommand_from bash zsh fish install write man" -f -a "fish" -d 'Print the script for fish'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand completions; and not __fish_seen_subcommand_from bash zsh fish install write man" -f -a "install" -d 'Put the script into your shell\'s own folder; no start-up file is edited'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand completions; and not __fish_seen_subcommand_from bash zsh fish install write man" -f -a "write" -d 'Write the scripts of all shells into a directory'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand completions; and not __fish_seen_subcommand_from bash zsh fish install write man" -f -a "man" -d 'Write a man page for each command into a directory'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand completions; and __fish_seen_subcommand_from bash" -s h -l help -d 'Print help'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand completions; and __fish_seen_subcommand_from zsh" -s h -l help -d 'Print help'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand completions; and __fish_seen_subcommand_from fish" -s h -l help -d 'Print help'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand completions; and __fish_seen_subcommand_from install" -s h -l help -d 'Print help'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand completions; and __fish_seen_subcommand_from write" -s h -l help -d 'Print help'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand completions; and __fish_seen_subcommand_from man" -l compact -d 'Describe the actions of a command, such as ctl status, on that command\'s page'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand completions; and __fish_seen_subcommand_from man" -s h -l help -d 'Print help'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand help; and not __fish_seen_subcommand_from serve config import pub sub req bench profile passwd ctl why dashboard completions help" -f -a "serve" -d 'Run the broker'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand help; and not __fish_seen_subcommand_from serve config import pub sub req bench profile passwd ctl why dashboard completions help" -f -a "config" -d 'Print every setting with its default, as a file that `serve` accepts'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand help; and not __fish_seen_subcommand_from serve config import pub sub req bench profile passwd ctl why dashboard completions help" -f -a "import" -d 'Load a mosquitto.db, or a backup, into an empty store'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand help; and not __fish_seen_subcommand_from serve config import pub sub req bench profile passwd ctl why dashboard completions help" -f -a "pub" -d 'Publish messages; takes the flags of mosquitto_pub'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand help; and not __fish_seen_subcommand_from serve config import pub sub req bench profile passwd ctl why dashboard completions help" -f -a "sub" -d 'Subscribe and print what arrives; takes the flags of mosquitto_sub'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand help; and not __fish_seen_subcommand_from serve config import pub sub req bench profile passwd ctl why dashboard completions help" -f -a "req" -d 'Publish a request and print its reply; takes the flags of mosquitto_rr'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand help; and not __fish_seen_subcommand_from serve config import pub sub req bench profile passwd ctl why dashboard completions help" -f -a "bench" -d 'Load any MQTT broker, and report latency, loss and order'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand help; and not __fish_seen_subcommand_from serve config import pub sub req bench profile passwd ctl why dashboard completions help" -f -a "profile" -d 'Save connection flags under a name, for --profile'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand help; and not __fish_seen_subcommand_from serve config import pub sub req bench profile passwd ctl why dashboard completions help" -f -a "passwd" -d 'Hash a password; add, change or delete a user in a password file'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand help; and not __fish_seen_subcommand_from serve config import pub sub req bench profile passwd ctl why dashboard completions help" -f -a "ctl" -d 'Operate a running broker'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand help; and not __fish_seen_subcommand_from serve config import pub sub req bench profile passwd ctl why dashboard completions help" -f -a "why" -d 'Explain what would happen to a message on a topic, or what did'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand help; and not __fish_seen_subcommand_from serve config import pub sub req bench profile passwd ctl why dashboard completions help" -f -a "dashboard" -d 'See a local broker, its topics and its clients in a browser'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand help; and not __fish_seen_subcommand_from serve config import pub sub req bench profile passwd ctl why dashboard completions help" -f -a "completions" -d 'Print or install shell completions, or write man pages'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand help; and not __fish_seen_subcommand_from serve config import pub sub req bench profile passwd ctl why dashboard completions help" -f -a "help" -d 'Print this message or the help of the given subcommand(s)'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand help; and __fish_seen_subcommand_from profile" -f -a "add" -d 'Save these flags, in place of any profile of that name'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand help; and __fish_seen_subcommand_from profile" -f -a "list" -d 'Show the profiles, without their passwords'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand help; and __fish_seen_subcommand_from profile" -f -a "remove" -d 'Delete a profile'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand help; and __fish_seen_subcommand_from profile" -f -a "use" -d 'Choose the profile of commands that name neither a profile nor a broker'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand help; and __fish_seen_subcommand_from ctl" -f -a "status" -d 'Show clients, traffic, queues, drops and each shard\'s delay'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand help; and __fish_seen_subcommand_from ctl" -f -a "clients" -d 'List the sessions, connected or not'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand help; and __fish_seen_subcommand_from ctl" -f -a "client" -d 'Show a client\'s address, user, subscriptions, queue and drops, and why it last disconnected'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand help; and __fish_seen_subcommand_from ctl" -f -a "kick" -d 'Close a client\'s connection; its will is published, and it may connect again'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand help; and __fish_seen_subcommand_from ctl" -f -a "forget" -d 'Close a client\'s connection and delete its session, with its subscriptions and queue'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand help; and __fish_seen_subcommand_from ctl" -f -a "trace" -d 'Follow a client or a filter live: packets, refusals and each message\'s fate'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand help; and __fish_seen_subcommand_from ctl" -f -a "topics" -d 'Show the tree of topics, or find and clear stale retained messages'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand help; and __fish_seen_subcommand_from ctl" -f -a "groups" -d 'List the shared groups, with their members and backlogs'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand help; and __fish_seen_subcommand_from ctl" -f -a "bridges" -d 'List the bridges and webhooks, each with its state, backlog and last error'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand help; and __fish_seen_subcommand_from ctl" -f -a "nodes" -d 'List the nodes of the cluster, and those that have gone'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand help; and __fish_seen_subcommand_from ctl" -f -a "realms" -d 'List the realms in use'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand help; and __fish_seen_subcommand_from ctl" -f -a "realm" -d 'Make, renew or delete a realm'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand help; and __fish_seen_subcommand_from ctl" -f -a "reload" -d 'Read the settings again, and say whether they were taken'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand help; and __fish_seen_subcommand_from ctl" -f -a "drain" -d 'Stop being ready, refuse new clients, and disconnect the others at an even pace'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand help; and __fish_seen_subcommand_from ctl" -f -a "backup" -d 'Write a consistent copy of the store'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand help; and __fish_seen_subcommand_from completions" -f -a "bash" -d 'Print the script for bash'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand help; and __fish_seen_subcommand_from completions" -f -a "zsh" -d 'Print the script for zsh'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand help; and __fish_seen_subcommand_from completions" -f -a "fish" -d 'Print the script for fish'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand help; and __fish_seen_subcommand_from completions" -f -a "install" -d 'Put the script into your shell\'s own folder; no start-up file is edited'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand help; and __fish_seen_subcommand_from completions" -f -a "write" -d 'Write the scripts of all shells into a directory'
complete -c rusquitto -n "__fish_rusquitto_using_subcommand help; and __fish_seen_subcommand_from completions" -f -a "man" -d 'Write a man page for each command into a directory'
complete -c rusquitto -n '__fish_seen_subcommand_from install' -f -a 'bash zsh fish'
complete -c rusquitto -n '__fish_rusquitto_using_subcommand profile; and __fish_seen_subcommand_from use remove' -f -a '(rusquitto profile list --names 2>/dev/null)'
