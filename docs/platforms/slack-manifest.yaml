display_information:
  name: askloop
  description: Answers questions from our documents.
features:
  app_home:
    messages_tab_enabled: true
    messages_tab_read_only_enabled: false
  bot_user:
    display_name: askloop
    always_online: true
  slash_commands:
    - command: /askloop
      description: Ask a question, or run a command
      usage_hint: "QUESTION | help"
oauth_config:
  scopes:
    bot: [app_mentions:read, channels:history, chat:write, commands, groups:history, im:history, reactions:read]
settings:
  socket_mode_enabled: true
  interactivity:
    is_enabled: true
  event_subscriptions:
    bot_events: [app_mention, message.channels, message.groups, message.im, reaction_added, reaction_removed]
